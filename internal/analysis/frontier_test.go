package analysis

import (
	"slices"
	"testing"

	"gpusweep/internal/job"
)

func at(interactivity float64) edit {
	return func(r *job.Result) { r.Summary.Interactivity, r.Summary.TTFT = interactivity, interactivity }
}

func otherWork(r *job.Result) { r.Summary.Work = &job.WorkDone{Differs: true} }

func TestFrontierLeavesOutBeatenPointsAndOtherWork(t *testing.T) {
	all := []*job.Result{
		new(measured(0, 1, 3, at(1))), new(measured(0, 2, 2, at(2))), new(measured(0, 3, 9, at(3))),
		new(measured(0, 4, 5, at(4))), new(measured(0, 5, 99, at(99), otherWork)),
	}
	for _, test := range []struct {
		against Figure
		want    []job.ID
	}{{Interactivity, []job.ID{4, 3}}, {TTFT, []job.ID{1, 3}}} {
		var got []job.ID
		for _, r := range Frontier(all, test.against) {
			got = append(got, r.Job)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("against %s, the frontier is %v, want %v", test.against.Name, got, test.want)
		}
	}
}

func TestTheBestArmIsReadFromItsFrontier(t *testing.T) {
	conc := func(n int) edit { return func(r *job.Result) { r.Point.Conc = n } }
	ranking := RankArms([]job.Result{
		measured(1, 1, 100, at(80), conc(1), dram(100)),
		measured(1, 2, 50, at(40), conc(2), dram(100)), // beaten by the point on either side
		measured(1, 3, 300, at(40), conc(4), dram(100)),
		measured(1, 4, 150, at(70), conc(1), dram(200)),
		measured(1, 5, 9000, at(900), conc(1), dram(300), otherWork),
	}, 60)[0]
	best := ranking.Arms[0]
	if best.Arm != "tp8 100 GB" || best.ThroughputPerGPU != 200 || !slices.Equal(best.Concs, []int{1, 4}) {
		t.Errorf("the best is %+v", best)
	}
	if len(ranking.Arms) != 2 || len(ranking.TooSlow) != 0 || !slices.Equal(ranking.OtherWork, []string{"tp8 300 GB"}) {
		t.Errorf("got %+v", ranking)
	}
}
