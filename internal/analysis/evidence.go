package analysis

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"gpusweep/internal/job"
)

const (
	// confidence is how sure the runs must make an outcome.
	confidence = 0.95
	// significance is the chance that a figure which did not change is said to have.
	significance = 0.01
	// usualNoise is the standard deviation of a figure over runs, as a share of it, on a quiet node. It is all that
	// is known of one run against one, and keeps a few runs that happen to agree from looking certain.
	usualNoise = 0.0075
	// usualNoiseWeight is how many runs that assumption is worth, in degrees of freedom.
	usualNoiseWeight = 3
	// disturbedBy is how many standard deviations from its fellows a run must be to count as disturbed, and
	// leastDisturbance by what share of its figure.
	disturbedBy      = 4
	leastDisturbance = 0.08
	// runsToTell is how many runs two sides need together to show anything of their noise.
	runsToTell = 4
	// unrepeatedMargin is how far apart, in percent, noise of 5% puts two single runs one time in twenty.
	unrepeatedMargin = 12
	// maxRunsAdvised is the most runs that a [Judgement] asks for.
	maxRunsAdvised = 30
)

// A Judgement is what some runs say to a question.
type Judgement struct {
	Outcome job.Outcome
	// Confidence is how sure the runs make the likelier of yes and no, from a half to 1.
	// One who asks again after every run must want more of it than an outcome takes.
	Confidence float64
	// Runs is how many runs of each side should settle the question, if these cannot tell.
	Runs int
}

// Falls judges whether a figure fell by more than a percentage, given its value in each run of two sides.
func Falls(before, after []float64, threshold float64) Judgement {
	return changeOf(before, after).below(math.Log1p(-min(threshold, 99.9) / 100))
}

// Rises judges whether a figure rose by more than a percentage, given its value in each run of two sides.
func Rises(before, after []float64, threshold float64) Judgement {
	return Falls(inverses(before), inverses(after), 100*threshold/(100+threshold))
}

// confirmed is [Falls] or [Rises] for a question that is asked only once. Too few runs to show their noise can say no,
// which keeps a gate usable without repeats, but they say yes only to a change that a noisy fleet would not explain.
func confirmed(
	test func(before, after []float64, threshold float64) Judgement, before, after []float64, threshold float64,
) Judgement {
	j := test(before, after, threshold)
	few := len(before)+len(after) < runsToTell
	if few && j.Outcome == job.Yes && test(before, after, threshold+unrepeatedMargin).Outcome != job.Yes {
		j.Outcome, j.Runs = job.CannotTell, 3
	}
	return j
}

// differs says yes if the runs show that a figure changed, and no if they show instead that any change is within a
// percentage either way. It takes [runsToTell] runs or more.
func differs(before, after []float64, threshold float64) job.Outcome {
	fell, rose := Falls(before, after, threshold).Outcome, Rises(before, after, threshold).Outcome
	change := changeOf(before, after)
	chance := change.chanceBelow(0, change.freedom)
	switch {
	case fell == job.Yes || rose == job.Yes || 2*min(chance, 1-chance) < significance:
		return job.Yes
	case fell == job.No && rose == job.No:
		return job.No
	}
	return job.CannotTell
}

// Exceeds judges whether a figure, such as a latency, is above a limit, given its value in each run.
func Exceeds(runs []float64, limit float64) Judgement {
	return estimateOf(logarithms(inverses(runs))).below(-math.Log(limit))
}

// tiny stands in for a figure of zero, which has neither a logarithm nor an inverse.
const tiny = 1e-9

func inverses(values []float64) []float64 {
	return mapped(values, func(x float64) float64 { return 1 / max(x, tiny) })
}

func logarithms(values []float64) []float64 {
	return mapped(values, func(x float64) float64 { return math.Log(max(x, tiny)) })
}

func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// An estimate is what runs say of a figure, or of the ratio of two. It is in logarithms, since runs vary by a
// share of their figure.
type estimate struct {
	// mean leaves out the disturbed runs. Where the median says otherwise, the runs cannot tell.
	mean, median float64
	// noise is the standard deviation of one run, and freedom the degrees of freedom that the runs give it.
	noise, freedom float64
	// runs counts those of each side that the mean is of.
	runs []int
}

func changeOf(before, after []float64) estimate {
	return estimateOf(logarithms(before), logarithms(after))
}

// estimateOf estimates the level of one side, or how far a second side is above a first. Higher is better.
func estimateOf(sides ...[]float64) estimate {
	var e estimate
	var squares float64
	tolerance := max(disturbedBy*robustNoise(sides), leastDisturbance)
	for _, side := range sides {
		e.median = median(side) - e.median
		side = undisturbed(side, tolerance)
		mean := stats.Mean(side)
		e.mean = mean - e.mean
		for _, x := range side {
			squares += (x - mean) * (x - mean)
		}
		e.freedom += float64(len(side) - 1)
		e.runs = append(e.runs, len(side))
	}
	// The assumption may raise the noise that the runs show, and never lowers it.
	shown := squares / max(e.freedom, 1)
	assumed := (squares + usualNoiseWeight*usualNoise*usualNoise) / (e.freedom + usualNoiseWeight)
	e.noise = math.Sqrt(max(shown, assumed))
	return e
}

func median(values []float64) float64 { return stats.Sample{Xs: values}.Quantile(0.5) }

// robustNoise estimates the standard deviation of a run in a way that a few disturbed runs do not move.
func robustNoise(sides [][]float64) float64 {
	const deviationsPerMedianDistance = 1.48 // in a normal distribution
	var distances []float64
	for _, side := range sides {
		middle := median(side)
		own := mapped(side, func(x float64) float64 { return math.Abs(x - middle) })
		slices.Sort(own)
		distances = append(distances, own[len(own)%2:]...) // the middle run itself says nothing
	}
	if len(distances) == 0 {
		return usualNoise
	}
	slices.Sort(distances)
	return max(usualNoise, deviationsPerMedianDistance*distances[(len(distances)-1)/2])
}

// undisturbed leaves out the runs that are far worse than their median, as when a neighbour took the network.
// It takes one of three runs at most, or a quarter of more: what happens more often is how the point behaves.
func undisturbed(side []float64, tolerance float64) []float64 {
	if len(side) < 3 {
		return side
	}
	lowest := median(side) - tolerance
	sorted := slices.Sorted(slices.Values(side))
	disturbed, _ := slices.BinarySearch(sorted, lowest)
	return sorted[min(disturbed, max(1, len(side)/4)):]
}

// chanceBelow returns how sure the runs make it that the true value is below a bound, by Student's t.
func (e estimate) chanceBelow(bound, freedom float64) float64 {
	var share float64
	for _, runs := range e.runs {
		share += 1 / float64(runs)
	}
	return stats.TDist{V: freedom}.CDF((bound - e.mean) / (e.noise * math.Sqrt(share)))
}

// below judges whether the true value is below a bound.
func (e estimate) below(bound float64) Judgement {
	chance := e.chanceBelow(bound, max(e.freedom, usualNoiseWeight))
	j := Judgement{Confidence: max(chance, 1-chance)}
	switch {
	case chance >= confidence && e.median < bound:
		j.Outcome = job.Yes
	case chance <= 1-confidence && e.median >= bound:
		j.Outcome = job.No
	default:
		j.Outcome = job.CannotTell
		j.Runs = e.runsToSettle(bound)
	}
	return j
}

// runsToSettle returns how many runs of each side would tell which side of a bound the true value is on, nine
// times in ten. A change that merely looks close to its threshold is taken to be as far from it as no change is.
func (e estimate) runsToSettle(bound float64) int {
	const standardErrors = 3 // of which 1.7 give the confidence, and 1.3 the nine times in ten
	distance := math.Abs(bound - e.mean)
	if len(e.runs) > 1 {
		distance = max(distance, math.Abs(bound))
	}
	needed := float64(len(e.runs)) * math.Pow(standardErrors*e.noise/max(distance, tiny), 2)
	return int(min(max(math.Ceil(needed), float64(2*slices.Min(e.runs)+1)), maxRunsAdvised))
}
