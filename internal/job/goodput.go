package job

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Limits are the longest times that a request may take and still count towards goodput. A zero time is no limit.
type Limits struct {
	// TTFT is to the first token, TPOT for each later token on average, and E2EL to the end of the reply.
	TTFT, TPOT, E2EL time.Duration
}

var limitPattern = regexp.MustCompile(`^(\w+) *<=? *([0-9.]+) *(ms|s|m)$`)

// ParseLimits reads limits that are joined by commas or by "and", as in "ttft < 2s, tpot < 50ms".
func ParseLimits(text string) (Limits, error) {
	var limits Limits
	named := map[string]*time.Duration{"ttft": &limits.TTFT, "tpot": &limits.TPOT, "e2el": &limits.E2EL}
	text = strings.Join(strings.Fields(text), " ")
	for part := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(text), " and ", ","), ",") {
		words := limitPattern.FindStringSubmatch(strings.TrimSpace(part))
		if words == nil {
			return Limits{}, fmt.Errorf("%.60q is not a limit on each request, such as ttft < 2s", strings.TrimSpace(part))
		}
		limit, err := time.ParseDuration(words[2] + words[3])
		switch target := named[words[1]]; {
		case target == nil:
			return Limits{}, fmt.Errorf("a limit is on ttft, tpot or e2el, not on %.40s", words[1])
		case err != nil || limit <= 0:
			return Limits{}, fmt.Errorf("the limit on %s must be a time above 0", words[1])
		case *target != 0:
			return Limits{}, fmt.Errorf("%s has two limits", words[1])
		default:
			*target = limit
		}
	}
	return limits, nil
}

// String writes the limits in one form, however they were typed. It is empty if there are none.
func (l Limits) String() string {
	var parts []string
	for i, limit := range []time.Duration{l.TTFT, l.TPOT, l.E2EL} {
		name := []string{"ttft", "tpot", "e2el"}[i]
		switch {
		case limit >= time.Second:
			parts = append(parts, fmt.Sprintf("%s < %gs", name, limit.Seconds()))
		case limit > 0:
			parts = append(parts, fmt.Sprintf("%s < %gms", name, float64(limit)/float64(time.Millisecond)))
		}
	}
	return strings.Join(parts, ", ")
}
