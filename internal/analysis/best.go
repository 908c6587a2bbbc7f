package analysis

import (
	"cmp"
	"slices"

	"gpusweep/internal/job"
)

// An ArmRanking orders the arms that serve one workload on one pool by their throughput at some interactivity.
type ArmRanking struct {
	Workload  string      `json:"workload" doc:"The model, the runner label and the scenario or lengths"`
	Arms      []RankedArm `json:"arms" doc:"The arms that reach the interactivity, the best first"`
	TooSlow   []string    `json:"too_slow,omitempty" doc:"The arms of which no point reaches it"`
	OtherWork []string    `json:"other_work,omitempty" doc:"The arms of which every result did other work than was asked for"`
}

// A RankedArm is what one arm delivers at some interactivity.
type RankedArm struct {
	Config           string      `json:"config" doc:"The config's key"`
	Arm              string      `json:"arm" doc:"The arm's shape and varied values, with what else sets it apart"`
	Variant          job.Variant `json:"variant,omitempty" doc:"The varied values"`
	ThroughputPerGPU float64     `json:"throughput_per_gpu" doc:"Tokens per second, at that interactivity or a higher one"`
	Concs            []int       `json:"concs" doc:"The concurrency that measured it, or the two that it is interpolated between"`
	Marks            job.Marks   `json:"marks,omitempty" doc:"The marks of those results"`
}

// RankArms names the best arms at an interactivity, in tokens per second per user.
func RankArms(found []job.Result, interactivity float64) []ArmRanking {
	loads := slices.DeleteFunc(Points(found), func(p *MeasuredPoint) bool { return p.Point.EvalOnly })
	rankings := []ArmRanking{}
	for _, points := range GroupBy(loads, func(p *MeasuredPoint) Curve { return p.id.Curve }) {
		ranking := ArmRanking{Workload: points[0].id.Curve.String(), Arms: []RankedArm{}}
		labels := NewLabels(resultsOf(points), nil, Shown{Sweep: true})
		for _, arm := range GroupBy(points, func(p *MeasuredPoint) Arm { return p.id.Arm }) {
			label := labels.OfResult(arm[0].Result)
			throughput, from := throughputAt(arm, interactivity)
			switch {
			case len(from) > 0:
				ranked := RankedArm{
					Config: arm[0].Config, Arm: label, Variant: arm[0].Variant,
					ThroughputPerGPU: throughput, Marks: marksOf(from...),
				}
				for _, p := range from {
					ranked.Concs = append(ranked.Concs, p.Point.Conc)
				}
				ranking.Arms = append(ranking.Arms, ranked)
			case slices.ContainsFunc(arm, func(p *MeasuredPoint) bool { return DidItsWork(&p.Summary) }):
				ranking.TooSlow = append(ranking.TooSlow, label)
			default:
				ranking.OtherWork = append(ranking.OtherWork, label)
			}
		}
		slices.SortStableFunc(ranking.Arms, func(a, b RankedArm) int {
			return cmp.Compare(b.ThroughputPerGPU, a.ThroughputPerGPU)
		})
		rankings = append(rankings, ranking)
	}
	return rankings
}

// throughputAt reads an arm's frontier as a chart draws it, with straight lines between its points. It also
// returns the point or the two points that the figure is from, which are none if the arm is too slow.
func throughputAt(arm []*MeasuredPoint, interactivity float64) (float64, []*MeasuredPoint) {
	points := map[*job.Result]*MeasuredPoint{}
	var results []*job.Result
	for _, p := range arm {
		points[&p.Result] = p
		results = append(results, &p.Result)
	}
	var fast *MeasuredPoint
	for _, r := range Frontier(results, Interactivity) {
		if r.Summary.Interactivity >= interactivity {
			fast = points[r]
			continue
		}
		if fast == nil || fast.Summary.Interactivity == interactivity {
			break
		}
		from, to := fast.Summary, r.Summary
		share := (from.Interactivity - interactivity) / (from.Interactivity - to.Interactivity)
		throughput := from.ThroughputPerGPU + share*(to.ThroughputPerGPU-from.ThroughputPerGPU)
		return throughput, []*MeasuredPoint{fast, points[r]}
	}
	if fast == nil {
		return 0, nil
	}
	return fast.Summary.ThroughputPerGPU, []*MeasuredPoint{fast}
}
