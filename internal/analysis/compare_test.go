package analysis_test

import (
	"testing"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

func TestComparePairsPointsAcrossVersions(t *testing.T) {
	result := func(id job.ID, config, image string, conc int, throughput float64) job.Result {
		r := job.Result{Job: id, Config: config, Accepted: true, Point: job.Point{Image: image, Conc: conc}}
		r.Summary.ThroughputPerGPU = throughput
		return r
	}
	c := analysis.Compare(
		[]job.Result{result(1, "a", "v1", 1, 100), result(2, "b", "v1", 1, 200), result(3, "a", "v1", 2, 100)},
		[]job.Result{result(4, "renamed", "v2", 1, 220), result(5, "a", "v2", 1, 94), result(6, "a", "v2", 4, 1)}, 5)
	if len(c.Points) != 2 || c.OnlyBefore != 1 || c.OnlyAfter != 1 {
		t.Fatalf("got %+v", c)
	}
	faster, slower := c.Points[0], c.Points[1]
	if faster.Before != 2 || *faster.Throughput != 10 || faster.Interactivity != nil {
		t.Errorf("the renamed config gave %+v", faster)
	}
	if slower.Before != 1 || *slower.Throughput != -6 {
		t.Errorf("a fall of 6%% gave %+v", slower)
	}
}

func TestAnotherEngineIsSetBesideTheBestCellOfAGrid(t *testing.T) {
	for _, load := range []job.Point{{Conc: 4}, {Rate: 4}} {
		result := func(id job.ID, engine string, speed float64) job.Result {
			r := job.Result{Job: id, Config: engine, Accepted: true, Point: load}
			r.Point.Framework, r.Variant = engine, job.Variant{{Name: "max-num-seqs", Value: id.String()}}
			r.Summary.ThroughputPerGPU, r.Summary.TTFT = speed, 1/speed
			return r
		}
		grid := []job.Result{result(1, "vllm", 10), result(2, "vllm", 90), result(3, "vllm", 50)}
		c := analysis.Compare(grid, []job.Result{result(4, "sglang", 100)}, 5)
		if len(c.SideBySide) != 1 || c.SideBySide[0].Before != 2 {
			t.Errorf("at %s, got %+v", load.Level(), c.SideBySide)
		}
	}
}
