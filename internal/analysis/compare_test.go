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
