package analysis_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// noisyRuns repeats one point, with each figure off by 2% on average.
func noisyRuns(random *rand.Rand, runs int, level float64) []job.Result {
	found := make([]job.Result, runs)
	noisy := func() float64 { return level * (1 + 0.02*random.NormFloat64()) }
	for i := range found {
		found[i].Summary = job.Summary{ThroughputPerGPU: noisy(), Interactivity: noisy(), TTFT: noisy()}
	}
	return found
}

func TestNoiseIsSeldomCalledAChange(t *testing.T) {
	const pairs = 2000
	random := rand.New(rand.NewPCG(1, 2))
	for _, runs := range [][2]int{{2, 2}, {1, 3}, {3, 3}, {5, 5}} {
		changed := 0
		for range pairs {
			noise := analysis.Compare(noisyRuns(random, runs[0], 100), noisyRuns(random, runs[1], 100)).Points[0].Noise
			if !noise.Throughput || !noise.Interactivity || !noise.TTFT {
				changed++
			}
		}
		t.Logf("%v runs: %d of %d unchanged pairs were called changed", runs, changed, pairs)
		if changed >= pairs/20 {
			t.Error("that is 5% or more")
		}
	}
}

func TestTheGateSeesAFallBeyondTheNoise(t *testing.T) {
	const pairs = 1000
	random := rand.New(rand.NewPCG(3, 4))
	objections := func(level float64) (count int) {
		for range pairs {
			before := analysis.Side{Results: noisyRuns(random, 3, 100)}
			after := analysis.Side{Results: noisyRuns(random, 3, level)}
			count += len(analysis.Gate(before, after, 1, true))
		}
		return count
	}
	unchanged := objections(100)
	fallen := objections(90)
	t.Logf("of %d pairs, the gate stopped %d unchanged ones and %d that fell by 10%%", pairs, unchanged, fallen)
	if unchanged > pairs/20 || fallen < pairs*9/10 {
		t.Fail()
	}
}

func cell(value string, conc int, interactivity, throughput float64) job.Result {
	r := job.Result{Point: job.Point{TP: 8, Conc: conc}, Variant: job.Variant{{Name: "x", Value: value}}}
	r.Summary = job.Summary{Interactivity: interactivity, ThroughputPerGPU: throughput}
	return r
}

func TestCompareTakesTheMedianOfEachCell(t *testing.T) {
	before := []job.Result{cell("a", 1, 1, 100), cell("b", 1, 1, 200)}
	after := []job.Result{cell("b", 1, 1, 220), cell("b", 1, 1, 900), cell("b", 1, 1, 210), cell("c", 1, 1, 5)}
	c := analysis.Compare(before, after)
	if len(c.Points) != 1 || c.Points[0].RunsAfter != 3 || analysis.FormatChange(c.Points[0].Throughput) != "+10.0%" {
		t.Errorf("got %+v", c)
	}
}

func TestRankArms(t *testing.T) {
	found := []job.Result{
		cell("a", 1, 100, 10), cell("a", 2, 60, 20),
		cell("b", 1, 80, 10), cell("b", 2, 20, 70),
		cell("c", 1, 40, 500),
	}
	ranking := analysis.RankArms(found, 50)[0]
	best := ranking.Arms[0]
	if best.Arm != "tp8 x=b" || best.ThroughputPerGPU != 40 || !slices.Equal(best.Concs, []int{1, 2}) {
		t.Errorf("the best is %+v", best)
	}
	if ranking.Arms[1].ThroughputPerGPU != 20 || !slices.Equal(ranking.TooSlow, []string{"tp8 x=c"}) {
		t.Errorf("got %+v", ranking)
	}
}
