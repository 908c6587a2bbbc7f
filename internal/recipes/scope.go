package recipes

import (
	"errors"
	"fmt"
	"reflect"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
)

// A scope is everything that an expression can reach, by name. Its values are
// as loose as the expression library needs them to be.
type scope map[string]any

// The names that say how a point speculates. They follow from a recipe's variables and
// conditions, so those cannot read them. Each is nil where it does not apply.
const (
	draftTokensName      = "draft_tokens"
	draftModelName       = "draft_model"
	acceptanceLengthName = "acceptance_length"
)

// redefinable lists the names that a recipe's variable may take for itself.
// They came after the first release, whose recipes were free to use them.
var redefinable = []string{
	"eval_only", "offload_bytes", "offload_gib", "uniq", draftTokensName, draftModelName, acceptanceLengthName,
}

func newScope(p job.Point, host node.Facts) scope {
	var backend job.Component
	if p.Backend != nil {
		backend = *p.Backend
	}
	return scope{
		"model":        plan.Literal(p.Model),
		"model_prefix": plan.Literal(p.ModelPrefix),
		"served_name":  plan.Literal(p.Model),
		"image":        plan.Literal(p.Image),

		"tp":      p.TP,
		"pp":      p.PP,
		"ep":      p.EP,
		"dcp":     p.DCP,
		"pcp":     p.PCP,
		"dp_attn": p.DPAttn,
		"spec":    p.Speculates(),

		"conc":          p.Conc,
		"isl":           p.ISL,
		"osl":           p.OSL,
		"max_model_len": p.MaxModelLen,
		"eval":          evaluates(p),
		"eval_only":     p.EvalOnly,
		"eval_limit":    0,

		"offload":         plan.Literal(p.Offload()),
		"offload_version": plan.Literal(backend.Version),
		"dram_gb":         p.DRAMGB,
		"offload_bytes":   p.DRAMGB * gb,
		"offload_gib":     p.DRAMGB * gb / gib,

		"host": scope{"mec_firmware": host.MECFirmware, "rdma": host.RDMA},

		"div":           divide,
		"steps":         steps,
		"powers_of_two": powersOfTwo,
		"uniq":          uniq,
	}
}

// provide adds a name, unless the recipe has a variable that is called so.
func (s scope) provide(name string, value any) {
	if _, taken := s[name]; !taken {
		s[name] = value
	}
}

func divide(a, b int) (int, error) {
	if b == 0 {
		return 0, errors.New("division by zero")
	}
	return a / b, nil
}

func steps(from, to, by int) ([]int, error) {
	const highest = 1 << 31 // keeps the sums below from overflowing
	if by <= 0 || from < 0 || to > highest || to > from && (to-from)/by >= maxListLen {
		return nil, fmt.Errorf("steps(%d, %d, %d) needs a positive step and at most %d values", from, to, by, maxListLen)
	}
	values := []int{}
	for n := from; n <= to; n += min(by, 2*highest) {
		values = append(values, n)
	}
	return values, nil
}

func powersOfTwo(from, to int) []int {
	values := []int{}
	for n := 1; n > 0 && n <= to; n *= 2 {
		if n >= from {
			values = append(values, n)
		}
	}
	return values
}

// uniq keeps the first of each value in a list. The library's own takes quadratic time.
func uniq(list any) ([]any, error) {
	items := reflect.ValueOf(list)
	if items.Kind() != reflect.Slice {
		return nil, fmt.Errorf("uniq needs a list, not %v", list)
	}
	kept := []any{}
	seen := map[string]bool{}
	for i := range items.Len() {
		item := items.Index(i).Interface()
		key := string(toDatum(item))
		if !seen[key] {
			seen[key] = true
			kept = append(kept, item)
		}
	}
	return kept, nil
}
