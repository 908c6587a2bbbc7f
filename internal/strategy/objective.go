package strategy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aclements/go-moremath/stats"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// An objective is a bound on one figure, such as "p90 TTFT < 2s" or "goodput > 95%".
type objective struct {
	statistic string // such as "p90"
	metric    string // as job.Latency names it, or one of the two below
	// bound is in seconds, in tokens or requests per second, or a share of the requests.
	bound     float64
	inclusive bool
}

const (
	// goodput is how many requests a second meet the point's limits.
	goodput = "goodput"
	// lateShare is the share of the requests that do not. A floor on the other share is held as a ceiling on this,
	// since noise is in proportion to it: 99.9% is far from 99%.
	lateShare = "late"
)

// The figures that a result stores for each scenario.
var (
	storedStatistics = map[job.Scenario][]string{
		job.Agentic:     {"mean", "p50", "p75", "p90", "p95"},
		job.FixedSeqLen: {"mean", "p50", "p90", "p99", "p99.9"},
		job.OwnTraffic:  {"mean", "p50", "p75", "p90", "p95", "p99", "p99.9"},
	}
	storedMetrics = map[job.Scenario][]string{
		job.Agentic: {
			"ttft", "itl", "tpot", "e2el", "intvty", "full_response_itl", "full_response_intvty", "e2e_norm_intvty",
		},
		job.FixedSeqLen: {"ttft", "itl", "tpot", "e2el", "intvty"},
		job.OwnTraffic:  {"ttft", "itl", "tpot", "e2el", "intvty"},
	}
)

var (
	objectivePattern = regexp.MustCompile(`^(mean|median|p[0-9.]+)[ _]+(\w+) *([<>])(=?) *([0-9]*\.?[0-9]+) *(\S*)$`)
	goodputPattern   = regexp.MustCompile(`^goodput *>(=?) *([0-9]*\.?[0-9]+) *(%|/s|req/s|)$`)
)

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
	if strings.Contains(text, goodput) {
		return parseGoodput(text)
	}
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
	case o.isFloor() && (!isFloor || unit != "" && !strings.HasPrefix(unit, "tok/s")):
		return objective{}, fmt.Errorf("%s is in tokens per second and needs a floor, as in \"> 50\"", o.metric)
	case o.isFloor():
	case isFloor || unit != "s" && unit != "ms":
		return objective{}, fmt.Errorf("%s is a time and needs a ceiling in s or ms, as in \"< 2s\"", o.metric)
	case unit == "ms":
		o.bound /= 1000
	}
	return o, nil
}

func parseGoodput(text string) (objective, error) {
	parts := goodputPattern.FindStringSubmatch(text)
	if parts == nil {
		return objective{}, errors.New(`goodput needs a floor, as in "goodput > 10 req/s" or "goodput > 95%"`)
	}
	bound, err := strconv.ParseFloat(parts[2], 64)
	isShare := parts[3] == "%"
	switch {
	case err != nil || bound == 0 || isShare && bound >= 100:
		return objective{}, errors.New("a floor on goodput must be above 0, and below 100 if it is a percentage")
	case isShare:
		return objective{metric: lateShare, bound: (100 - bound) / 100, inclusive: parts[1] == "="}, nil
	}
	return objective{metric: goodput, bound: bound, inclusive: parts[1] == "="}, nil
}

func (o objective) isFloor() bool {
	return o.metric == goodput || strings.HasSuffix(o.metric, "intvty")
}

func (o objective) isOnGoodput() bool { return o.statistic == "" }

func (o objective) name() string {
	if o.isOnGoodput() {
		return goodput
	}
	return o.statistic + " " + o.metric
}

// checkStored fails unless the results of a point have the objective's figure.
func (o objective) checkStored(p job.Point) error {
	statistics, metrics := storedStatistics[p.Scenario], storedMetrics[p.Scenario]
	if analysis.IsOpenLoop(p) { // InferenceX has no such load, so its result need not keep to their statistics
		statistics = storedStatistics[job.OwnTraffic]
	}
	switch {
	case o.isOnGoodput() && p.Goodput == "":
		return errors.New("a floor on goodput needs the limits that a request must meet; give them with --goodput")
	case o.isOnGoodput() || slices.Contains(statistics, o.statistic) && slices.Contains(metrics, o.metric):
		return nil
	}
	return fmt.Errorf("%s results have no %s; they have the %s of %s", p.Scenario, o.name(),
		strings.Join(statistics, ", "), strings.Join(metrics, ", "))
}

// isIn reports whether a result has the objective's figure.
func (o objective) isIn(r *job.Result) bool {
	if o.isOnGoodput() {
		return r.Summary.Goodput != nil && r.Summary.RequestRate > 0
	}
	return o.figure(r) > 0
}

func (o objective) figure(r *job.Result) float64 {
	switch o.metric {
	case goodput:
		return *r.Summary.Goodput
	case lateShare:
		return 1 - *r.Summary.Goodput/r.Summary.RequestRate
	}
	return r.Latency.Figure(o.statistic, o.metric)
}

// strain is how much of the bound a figure uses. Above 1, the objective is missed. A figure that is far from
// its bound counts as no further than it takes to be plain, since a goodput or a share of 0 has no ratio.
func (o objective) strain(figure float64) float64 {
	const plainly = 1000
	strain := figure / o.bound
	if o.isFloor() {
		strain = o.bound / figure
	}
	if o.metric == lateShare {
		return max(strain, 0.5) // between a few late requests and none, the difference is chance
	}
	return min(strain, plainly)
}

func (o objective) isMetBy(figure float64) bool {
	return o.strain(figure) < 1 || o.inclusive && figure == o.bound
}

// isMissed judges whether some runs miss the objective.
func (o objective) isMissed(measured runs) analysis.Judgement {
	return analysis.Exceeds(measured.figures(func(r *job.Result) float64 { return o.strain(o.figure(r)) }), 1)
}

// median returns the median of the objective's figure in some runs.
func (o objective) median(measured runs) float64 {
	return stats.Sample{Xs: measured.figures(o.figure)}.Quantile(0.5)
}

func (o objective) format(figure float64) string {
	switch {
	case o.metric == goodput:
		return fmt.Sprintf("goodput %.2f req/s", figure)
	case o.metric == lateShare:
		return fmt.Sprintf("goodput %.2f%%", 100*(1-figure))
	case o.isFloor():
		return fmt.Sprintf("%s %.1f tok/s", o.name(), figure)
	case figure < 1:
		return fmt.Sprintf("%s %.1f ms", o.name(), 1000*figure)
	}
	return fmt.Sprintf("%s %.2f s", o.name(), figure)
}
