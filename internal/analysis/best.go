package analysis

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"gpusweep/internal/conclusion"
	"gpusweep/internal/job"
)

// FigureToRank checks a contest, and returns the figure that it is about.
func FigureToRank(c conclusion.Contest) (Figure, error) {
	rankable := []Figure{Throughput, OutputThroughput, Goodput, RequestRate, InFlight}
	i := slices.IndexFunc(rankable, func(f Figure) bool { return f.Name == c.By })
	switch {
	case i < 0:
		return Figure{}, errors.New("arms are ranked by throughput, output, goodput, rate or in-flight")
	case !(c.Interactivity >= 0) || math.IsInf(c.Interactivity, 0):
		return Figure{}, errors.New("an interactivity is a number of tokens per second per user, above 0")
	case c.Interactivity == 0 && c.By != Goodput.Name: // of the others, an overloaded server has the most
		return Figure{}, errors.New("an interactivity is required, in tokens per second per user, unless by goodput")
	}
	return rankable[i], nil
}

// RankArms names the arms that have the most of a figure for each GPU, at an interactivity in tokens per second
// per user. It leaves out the workloads that lack the figure.
func RankArms(found []job.Result, by Figure, interactivity float64) []conclusion.ArmRanking {
	loads := slices.DeleteFunc(Points(found), func(p *MeasuredPoint) bool {
		_, known := by.read(&p.Summary)
		return p.Point.EvalOnly || !known && !by.perGPU
	})
	rankings := []conclusion.ArmRanking{}
	for _, points := range GroupBy(loads, func(p *MeasuredPoint) Curve { return p.id.Curve }) {
		rankings = append(rankings, rankCurve(points, by, interactivity))
	}
	return rankings
}

func rankCurve(points []*MeasuredPoint, by Figure, interactivity float64) conclusion.ArmRanking {
	example := points[0].Point
	ranking := conclusion.ArmRanking{
		Workload: CurveTitle(example), Heading: strings.TrimSuffix(by.Heading, "/GPU"), Arms: []conclusion.RankedArm{},
	}
	if !isWhole(example) {
		ranking.Heading += "/GPU"
	}
	labels := NewLabels(resultsOf(points), nil, Shown{Sweep: true})
	var readings []reading
	for _, arm := range GroupBy(points, func(p *MeasuredPoint) Arm { return p.id.Arm }) {
		r := reading{labels.OfResult(arm[0].Result), pointsAt(arm, by, interactivity), interactivity}
		switch {
		case len(r.from) > 0:
			readings = append(readings, r)
			for _, p := range arm {
				if !Trusted(&p.Result) {
					ranking.Flagged = append(ranking.Flagged, r.arm+" at "+p.Point.Level().String())
				}
			}
		case !slices.ContainsFunc(arm, func(p *MeasuredPoint) bool { return DidItsWork(&p.Summary) }):
			ranking.OtherWork = append(ranking.OtherWork, r.arm)
		case slices.ContainsFunc(arm, func(p *MeasuredPoint) bool { return !Trusted(&p.Result) }):
			ranking.Flagged = append(ranking.Flagged, r.arm)
		default:
			ranking.TooSlow = append(ranking.TooSlow, r.arm)
		}
	}
	slices.SortStableFunc(readings, func(a, b reading) int { return cmp.Compare(b.value(by), a.value(by)) })

	for place, r := range readings {
		ranking.Arms = append(ranking.Arms, r.ranked(by))
		if place == 0 {
			continue
		}
		ranking.Leads = cmp.Or(ranking.Leads, job.Yes)
		if behind := confirmed(Falls, readings[0].runs(by), r.runs(by), 0); behind.Outcome != job.Yes {
			ranking.Leads = job.CannotTell
			ranking.Rivals = append(ranking.Rivals, r.arm)
			ranking.RunsToSettle = max(ranking.RunsToSettle, behind.Runs)
		}
	}
	return ranking
}

// pointsAt returns the point of an arm's frontier that serves an interactivity best, or the two on either side of
// it, the faster first. It returns none if the arm is too slow.
func pointsAt(arm []*MeasuredPoint, by Figure, interactivity float64) []*MeasuredPoint {
	points := map[*job.Result]*MeasuredPoint{}
	var results []*job.Result
	for _, p := range arm {
		points[&p.Result] = p
		results = append(results, &p.Result)
	}
	var from []*MeasuredPoint
	for _, r := range frontierOf(results, by, Interactivity) {
		if r.Summary.Interactivity >= interactivity {
			from = []*MeasuredPoint{points[r]}
		} else if len(from) == 1 && from[0].Summary.Interactivity > interactivity {
			return append(from, points[r])
		}
	}
	return from
}

// A reading is an arm at some interactivity, read as a chart draws it, with a straight line between two points.
type reading struct {
	arm           string
	from          []*MeasuredPoint
	interactivity float64
}

// value returns a figure for each GPU.
func (r reading) value(figure Figure) float64 {
	return r.between(&r.from[0].Result, &r.from[len(r.from)-1].Result, figure)
}

// runs returns the value that each repeat gives by itself.
func (r reading) runs(figure Figure) []float64 {
	fast, slow := r.from[0].Counted, r.from[len(r.from)-1].Counted
	values := make([]float64, min(len(fast), len(slow)))
	for i := range values {
		values[i] = r.between(&fast[i], &slow[i], figure)
	}
	return values
}

func (r reading) between(fast, slow *job.Result, figure Figure) float64 {
	value := figure.Of(&fast.Summary)
	if gap := fast.Summary.Interactivity - slow.Summary.Interactivity; gap > 0 {
		share := min(max((fast.Summary.Interactivity-r.interactivity)/gap, 0), 1)
		value += share * (figure.Of(&slow.Summary) - value)
	}
	if figure.perGPU {
		return value
	}
	return value / float64(max(fast.Point.GPUs(), 1))
}

func (r reading) ranked(by Figure) conclusion.RankedArm {
	ranked := conclusion.RankedArm{
		Config: r.from[0].Config, Arm: r.arm, Variant: r.from[0].Variant, Value: r.value(by),
		ThroughputPerGPU: r.value(Throughput), Concs: []int{}, Marks: marksOf(r.from...),
	}
	for _, p := range r.from {
		ranked.Levels = append(ranked.Levels, p.Point.Level().String())
		if !IsOpenLoop(p.Point) {
			ranked.Concs = append(ranked.Concs, p.Point.Conc)
		}
	}
	return ranked
}
