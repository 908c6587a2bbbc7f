package ladders_test

import (
	"os"
	"testing"

	"gpusweep/internal/sim/ladders"
	"gpusweep/internal/testrig"
)

func TestFrontierOfRealLadders(t *testing.T) {
	data, err := os.ReadFile(testrig.Shared(t, "curves", "curves.json"))
	testrig.Check(t, err)
	file, err := ladders.Parse(data)
	testrig.Check(t, err)
	for shareServer, limit := range map[bool]float64{false: 0.78, true: 0.50} {
		var outcomes []ladders.Outcome
		for _, curve := range file.Curves {
			outcomes = append(outcomes, ladders.Search(curve, file.LoadSeconds, shareServer))
		}
		total := ladders.Total(outcomes)
		cost := total.GPUSeconds / total.FullGPUSeconds
		t.Logf("sharing %t: %.3f of the cost, %d of %d frontier points", shareServer, cost, total.Reached,
			total.Frontier)
		if cost > limit || float64(total.Reached) < 0.98*float64(total.Frontier) {
			t.Errorf("want at most %.2f of the cost, and 98%% of the frontier", limit)
		}
	}
}

func TestFiguresThatWereNotMeasuredChangeNothing(t *testing.T) {
	curve := ladders.Curve{}
	for _, gpus := range []int{2, 8} {
		for _, conc := range []int{1, 2, 4, 8, 16} {
			interactivity := 100 / (1 + 0.1*float64(conc))
			curve.Points = append(curve.Points, ladders.Point{
				Place: ladders.Place{Arm: map[int]string{2: "small", 8: "large"}[gpus], Conc: conc},
				GPUs:  gpus, Seconds: 100,
				Interactivity: interactivity, Throughput: interactivity * float64(conc) / float64(gpus),
			})
		}
	}
	// The large arm is no faster, so only its ends should run, however good its middle would have been.
	curve.Points[7].Throughput *= 100
	if outcome := ladders.Search(curve, 600, false); len(outcome.Measured) != 7 {
		t.Errorf("measured %v", outcome.Measured)
	}
}
