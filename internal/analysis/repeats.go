package analysis

import (
	"fmt"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"gpusweep/internal/job"
)

// A MeasuredPoint is one point of a sweep, with all the runs that it had.
type MeasuredPoint struct {
	// Result is that of the first run, but with the median of each figure of the summary.
	job.Result
	Runs []job.Result
}

// Points gathers the repeats of each point of each sweep, in the order in which the points first appear.
func Points(found []job.Result) []MeasuredPoint {
	var points []MeasuredPoint
	indexes := map[string]int{}
	for _, r := range found {
		key := fmt.Sprint(r.Sweep, " ", r.Point.Conc, " ", r.Ladder())
		index, seen := indexes[key]
		if !seen {
			index = len(points)
			indexes[key] = index
			points = append(points, MeasuredPoint{Result: r})
		}
		points[index].Runs = append(points[index].Runs, r)
	}
	for i := range points {
		points[i].Summary = Median(points[i].Runs)
	}
	return points
}

// Marks lists the marks that any of the runs has.
func (p *MeasuredPoint) Marks() []string {
	var marks []string
	for i := range p.Runs {
		marks = append(marks, p.Runs[i].Marks()...)
	}
	slices.Sort(marks)
	return slices.Compact(marks)
}

// A Figure reads one number from a summary. It gives 0 where there is none.
type Figure func(*job.Summary) float64

// ThroughputFigure reads the tokens per second of each GPU.
func ThroughputFigure(s *job.Summary) float64 { return s.ThroughputPerGPU }

// InteractivityFigure reads the tokens per second of each user.
func InteractivityFigure(s *job.Summary) float64 { return s.Interactivity }

// TTFTFigure reads the time to the first token.
func TTFTFigure(s *job.Summary) float64 { return s.TTFT }

func scoreFigure(s *job.Summary) float64 {
	if s.Eval == nil {
		return 0
	}
	return s.Eval.Score
}

func sampleOf(runs []job.Result, figure Figure) stats.Sample {
	var sample stats.Sample
	for i := range runs {
		sample.Xs = append(sample.Xs, figure(&runs[i].Summary))
	}
	return sample
}

// Median returns the summary of the first of some runs, with the medians of its rates, its latencies and its score.
func Median(runs []job.Result) job.Summary {
	summary := runs[0].Summary
	if len(runs) == 1 {
		return summary
	}
	median := func(figure Figure) float64 { return sampleOf(runs, figure).Quantile(0.5) }
	summary.ThroughputPerGPU = median(ThroughputFigure)
	summary.OutputPerGPU = median(func(s *job.Summary) float64 { return s.OutputPerGPU })
	summary.Interactivity = median(InteractivityFigure)
	summary.TTFT = median(TTFTFigure)
	summary.ITL = median(func(s *job.Summary) float64 { return s.ITL })
	if summary.Eval != nil {
		eval := *summary.Eval
		eval.Score = median(scoreFigure)
		summary.Eval = &eval
	}
	return summary
}

// Spread returns the range of a figure over the runs, as a percentage of its median.
func (p *MeasuredPoint) Spread(figure Figure) float64 {
	median := figure(&p.Summary)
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
		return figure(&before.Summary) == figure(&after.Summary)
	}
	return test.P >= significance
}
