package analysis

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"gpusweep/internal/job"
)

// A MeasuredPoint is one point of a sweep, with all the runs that it had.
type MeasuredPoint struct {
	// Result is that of the first run, but with the median of each figure and the warnings of all the runs.
	job.Result
	Runs []job.Result

	id point
}

// Points gathers the repeats of each point of each sweep, in the order in which the points first appear.
func Points(found []job.Result) []*MeasuredPoint {
	type key struct {
		sweep    job.SweepID
		point    point
		accepted bool
	}
	var points []*MeasuredPoint
	for _, runs := range GroupBy(found, func(r job.Result) key { return key{r.Sweep, pointOfResult(&r), r.Accepted} }) {
		p := &MeasuredPoint{Result: runs[0], Runs: runs, id: pointOfResult(&runs[0])}
		p.Summary = Median(runs)
		for _, run := range runs[1:] {
			p.Warnings = slices.Concat(p.Warnings, run.Warnings)
		}
		points = append(points, p)
	}
	return points
}

// Medians has one result for each point of each sweep: its first run, with the median figures of all its runs.
func Medians(runs []job.Result) []job.Result { return resultsOf(Points(runs)) }

func resultsOf(points []*MeasuredPoint) []job.Result {
	results := make([]job.Result, len(points))
	for i, p := range points {
		results[i] = p.Result
	}
	return results
}

// Marks lists the marks that any of the runs has.
func (p *MeasuredPoint) Marks() job.Marks { return marksOf(p) }

func marksOf(points ...*MeasuredPoint) job.Marks {
	var marks job.Marks
	for _, p := range points {
		for i := range p.Runs {
			marks = append(marks, p.Runs[i].Marks()...)
		}
	}
	slices.Sort(marks)
	return slices.Compact(marks)
}

func sampleOf(runs []job.Result, figure Figure) stats.Sample {
	var sample stats.Sample
	for i := range runs {
		sample.Xs = append(sample.Xs, figure.Of(&runs[i].Summary))
	}
	return sample
}

// Median returns the summary of the first of some runs, with the medians of its rates, its latencies, its energy
// and its score. It counts as of other work than was asked for if any run is.
func Median(runs []job.Result) job.Summary {
	summary := runs[0].Summary
	if len(runs) == 1 {
		return summary
	}
	median := func(figure Figure) float64 { return sampleOf(runs, figure).Quantile(0.5) }
	summary.ThroughputPerGPU = median(Throughput)
	summary.OutputPerGPU = median(outputThroughput)
	summary.Interactivity = median(Interactivity)
	summary.TTFT = median(TTFT)
	summary.ITL = median(itl)
	metered := slices.DeleteFunc(slices.Clone(runs), func(r job.Result) bool { return r.Summary.JoulesPerToken <= 0 })
	if len(metered) > 0 { // not every node measures power
		summary.JoulesPerToken = sampleOf(metered, Energy).Quantile(0.5)
	}
	if summary.Eval != nil {
		eval := *summary.Eval
		eval.Score = median(EvalScore)
		summary.Eval = &eval
	}
	for i := range runs {
		if !DidItsWork(&runs[i].Summary) {
			summary.Work = runs[i].Summary.Work
		}
	}
	return summary
}

// Spread returns the range of a figure over the runs, as a percentage of its median.
func (p *MeasuredPoint) Spread(figure Figure) float64 {
	median := figure.Of(&p.Summary)
	if median <= 0 {
		return 0
	}
	lowest, highest := sampleOf(p.Runs, figure).Bounds()
	return 100 * (highest - lowest) / median
}

const (
	// significance applies to each figure. A pair has four, so at most 4% of unchanged pairs are called changed.
	significance = 0.01
	// runsToTest is how many runs two points need together for their noise to be told. With fewer,
	// the test would take even a large change for noise.
	runsToTest = 4
)

// isNoise reports whether the change of a figure is within what the runs of the two points vary by.
// It is Student's t-test on the logarithms, since runs vary by a share of their figure.
func isNoise(before, after *MeasuredPoint, figure Figure) bool {
	var samples []stats.Sample
	for _, p := range []*MeasuredPoint{before, after} {
		sample := sampleOf(p.Runs, figure)
		for i, x := range sample.Xs {
			if x <= 0 {
				return false
			}
			sample.Xs[i] = math.Log(x)
		}
		samples = append(samples, sample)
	}
	test, err := stats.TwoSampleTTest(samples[0], samples[1], stats.LocationDiffers)
	if err != nil { // the runs do not vary at all
		return figure.Of(&before.Summary) == figure.Of(&after.Summary)
	}
	return test.P >= significance
}
