package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"gpusweep/internal/job"
)

// An ArmRanking orders the arms that serve one workload on one pool by their throughput at some interactivity.
type ArmRanking struct {
	Workload string      `json:"workload" doc:"The model, the runner label and the scenario or lengths"`
	Arms     []RankedArm `json:"arms" doc:"The arms that reach the interactivity, the best first"`
	TooSlow  []string    `json:"too_slow,omitempty" doc:"The arms of which no point reaches it"`
}

// A RankedArm is what one arm delivers at some interactivity.
type RankedArm struct {
	Config           string      `json:"config" doc:"The config's key"`
	Arm              string      `json:"arm" doc:"The arm's shape, with its varied values"`
	Variant          job.Variant `json:"variant,omitempty" doc:"The varied values"`
	ThroughputPerGPU float64     `json:"throughput_per_gpu" doc:"Tokens per second, at that interactivity or a higher one"`
	Concs            []int       `json:"concs" doc:"The concurrency that measured it, or the two that it is interpolated between"`
	Marks            []string    `json:"marks,omitempty" doc:"The marks of those results"`
}

// RankArms names the best arms at an interactivity, in tokens per second per user.
func RankArms(found []job.Result, interactivity float64) []ArmRanking {
	var order []string
	ladders := map[string][]MeasuredPoint{}
	for _, p := range Points(found) {
		if p.Point.EvalOnly {
			continue
		}
		key := p.Ladder()
		if ladders[key] == nil {
			order = append(order, key)
		}
		ladders[key] = append(ladders[key], p)
	}

	rankings := []ArmRanking{}
	for _, key := range order {
		ladder := ladders[key]
		workload := workloadOf(ladder[0].Point)
		i := slices.IndexFunc(rankings, func(r ArmRanking) bool { return r.Workload == workload })
		if i < 0 {
			i = len(rankings)
			rankings = append(rankings, ArmRanking{Workload: workload, Arms: []RankedArm{}})
		}
		arm := throughputAt(ladder, interactivity)
		if arm.Concs == nil {
			rankings[i].TooSlow = append(rankings[i].TooSlow, arm.Arm)
		} else {
			rankings[i].Arms = append(rankings[i].Arms, arm)
		}
	}
	for _, r := range rankings {
		slices.SortStableFunc(r.Arms, func(a, b RankedArm) int { return cmp.Compare(b.ThroughputPerGPU, a.ThroughputPerGPU) })
	}
	return rankings
}

func workloadOf(p job.Point) string {
	if p.Scenario == job.FixedSeqLen {
		return fmt.Sprintf("%s on %s, %d/%d", p.ModelPrefix, p.Runner, p.ISL, p.OSL)
	}
	return fmt.Sprintf("%s on %s, %s", p.ModelPrefix, p.Runner, p.Scenario)
}

// throughputAt reads an arm's curve as a chart draws it, with straight lines between neighbouring concurrencies.
func throughputAt(ladder []MeasuredPoint, interactivity float64) RankedArm {
	slices.SortFunc(ladder, func(a, b MeasuredPoint) int { return cmp.Compare(a.Point.Conc, b.Point.Conc) })
	arm := RankedArm{Config: ladder[0].Config, Arm: ladder[0].ArmLabel(), Variant: ladder[0].Variant}
	consider := func(throughput float64, from ...MeasuredPoint) {
		if throughput <= arm.ThroughputPerGPU {
			return
		}
		arm.ThroughputPerGPU = throughput
		arm.Concs = nil
		var all MeasuredPoint
		for _, p := range from {
			arm.Concs = append(arm.Concs, p.Point.Conc)
			all.Runs = append(all.Runs, p.Runs...)
		}
		arm.Marks = all.Marks()
	}
	for i, p := range ladder {
		fast := p.Summary
		if fast.Interactivity < interactivity {
			continue
		}
		consider(fast.ThroughputPerGPU, p)
		if i+1 == len(ladder) || ladder[i+1].Summary.Interactivity >= interactivity {
			continue
		}
		slow := ladder[i+1].Summary
		share := (fast.Interactivity - interactivity) / (fast.Interactivity - slow.Interactivity)
		consider(fast.ThroughputPerGPU+share*(slow.ThroughputPerGPU-fast.ThroughputPerGPU), p, ladder[i+1])
	}
	return arm
}
