package scheduler_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/scheduler"
)

// A gang that needs one domain looks at every node, and any other only at the soonest.
// In a pool that is all one domain, they must come to the same hosts.
func TestLookingAtTheSoonestNodesIsEnough(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	started, reserved := 0, 0
	for range 2000 {
		hoursLeft := make([]int, 4+rng.IntN(20))
		for i := range hoursLeft {
			hoursLeft[i] = max(rng.IntN(8)-2, 0)
		}
		pool := gangPool(hoursLeft...)
		someHosts := func(most int) (names []string) {
			for _, i := range rng.Perm(len(hoursLeft))[:rng.IntN(most+1)] {
				names = append(names, pool.Nodes[i].Name)
			}
			return names
		}
		poolSuspects := someHosts(2)
		pool.Suspects = func() []string { return poolSuspects }
		gang := sized(1, 2+rng.IntN(6), 1)
		gang.FailedOn = someHosts(2)
		gang.Suspects = someHosts(3)
		gang.Except = someHosts(2)

		got := scheduler.Plan(pool, []*job.Demand{gang})
		want := scheduler.Plan(pool, []*job.Demand{changed(gang, oneDomain)})
		sameHosts := func(a, b scheduler.Assignment) bool { return slices.Equal(a.Gang, b.Gang) }
		if !slices.EqualFunc(got.Assignments, want.Assignments, sameHosts) ||
			!slices.Equal(got.Reserved, want.Reserved) {
			t.Fatalf("with the hours left %v and the job %+v: got %+v, want %+v", hoursLeft, gang, got, want)
		}
		started += len(got.Assignments)
		reserved += min(len(got.Reserved), 1)
	}
	if started < 100 || reserved < 100 {
		t.Errorf("only %d gangs started, and %d reserved hosts", started, reserved)
	}
}
