package strategy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/job"
)

// An objective is a bound on one latency figure, such as "p90 TTFT < 2s".
type objective struct {
	statistic string // such as "p90"
	metric    string // as job.Latency names it
	// bound is in seconds, or in tokens per second for a rate.
	bound     float64
	inclusive bool
}

// The figures that a result stores for each scenario.
var (
	storedStatistics = map[job.Scenario][]string{
		job.Agentic:     {"mean", "p50", "p75", "p90", "p95"},
		job.FixedSeqLen: {"mean", "p50", "p90", "p99", "p99.9"},
	}
	storedMetrics = map[job.Scenario][]string{
		job.Agentic: {
			"ttft", "itl", "tpot", "e2el", "intvty", "full_response_itl", "full_response_intvty", "e2e_norm_intvty",
		},
		job.FixedSeqLen: {"ttft", "itl", "tpot", "e2el", "intvty"},
	}
)

var objectivePattern = regexp.MustCompile(`^(mean|median|p[0-9.]+)[ _]+(\w+) *([<>])(=?) *([0-9]*\.?[0-9]+) *(\S*)$`)

// parseObjectives reads bounds that are joined by commas or by "and".
func parseObjectives(text string) ([]objective, error) {
	var objectives []objective
	for part := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(text), " and ", ","), ",") {
		parsed, err := parseObjective(strings.TrimSpace(part))
		if err != nil {
			return nil, fmt.Errorf("the SLO %q: %w", text, err)
		}
		objectives = append(objectives, parsed)
	}
	return objectives, nil
}

func parseObjective(text string) (objective, error) {
	parts := objectivePattern.FindStringSubmatch(text)
	if parts == nil {
		return objective{}, fmt.Errorf("expected a statistic, a figure and a bound, as in %q", "p90 ttft < 2s")
	}
	o := objective{
		statistic: strings.Replace(parts[1], "median", "p50", 1),
		metric:    strings.Replace(parts[2], "interactivity", "intvty", 1),
		inclusive: parts[4] == "=",
	}
	if !slices.Contains(storedMetrics[job.Agentic], o.metric) {
		known := strings.Join(storedMetrics[job.Agentic], ", ")
		return objective{}, fmt.Errorf("%s is not one of %s", o.metric, known)
	}
	bound, err := strconv.ParseFloat(parts[5], 64)
	if err != nil || bound == 0 {
		return objective{}, fmt.Errorf("the bound %s must be a number above 0", parts[5])
	}
	o.bound = bound
	isFloor := parts[3] == ">"
	unit := parts[6]
	switch {
	case o.isRate() && (!isFloor || unit != "" && !strings.HasPrefix(unit, "tok/s")):
		return objective{}, fmt.Errorf("%s is in tokens per second and needs a floor, as in \"> 50\"", o.metric)
	case o.isRate():
	case isFloor || unit != "s" && unit != "ms":
		return objective{}, fmt.Errorf("%s is a time and needs a ceiling in s or ms, as in \"< 2s\"", o.metric)
	case unit == "ms":
		o.bound /= 1000
	}
	return o, nil
}

func (o objective) isRate() bool { return strings.HasSuffix(o.metric, "intvty") }

func (o objective) name() string { return o.statistic + " " + o.metric }

// checkStored fails unless the results of a scenario have the objective's figure.
func (o objective) checkStored(scenario job.Scenario) error {
	if slices.Contains(storedStatistics[scenario], o.statistic) && slices.Contains(storedMetrics[scenario], o.metric) {
		return nil
	}
	return fmt.Errorf("%s results have no %s; they have the %s of %s", scenario, o.name(),
		strings.Join(storedStatistics[scenario], ", "), strings.Join(storedMetrics[scenario], ", "))
}

// strain is how much of the bound a figure uses. Above 1, the objective is missed.
func (o objective) strain(figure float64) float64 {
	if o.isRate() {
		return o.bound / figure
	}
	return figure / o.bound
}

func (o objective) isMetBy(figure float64) bool {
	return o.strain(figure) < 1 || o.inclusive && figure == o.bound
}

func (o objective) format(figure float64) string {
	switch {
	case o.isRate():
		return fmt.Sprintf("%s %.1f tok/s", o.name(), figure)
	case figure < 1:
		return fmt.Sprintf("%s %.1f ms", o.name(), 1000*figure)
	}
	return fmt.Sprintf("%s %.2f s", o.name(), figure)
}
