package control

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"gpusweep/internal/fleet"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
)

func TestRetentionSparesOpenAttemptsAndPublishedResults(t *testing.T) {
	f := newFixture(t, "a")
	sweep := f.submit("image", 4)
	var attempts []store.Notice
	for i := range 4 {
		n := f.start()
		_, err := f.ship(n, "server.log", 0, []byte("text"))
		testrig.Check(t, err)
		if i < 3 {
			f.finish(n, passed(1))
		}
		attempts = append(attempts, n)
	}
	testrig.Check(t, f.store.Publish(t.Context(), sweep, []int64{f.results(false)[0].ID}, "x"))
	f.sql(`UPDATE loads SET ended_at = now() - interval '2 days' WHERE job_id <> 3`)
	_, err := f.store.PruneFiles(t.Context(), 24*time.Hour)
	testrig.Check(t, err)
	for i, why := range []string{"published", "", "recent", "open"} {
		if files, err := f.store.Files(t.Context(), attempts[i].Attempt); err != nil || (len(files) == 0) != (why == "") {
			t.Errorf("attempt %d (%s) has files %v: %v", i+1, why, files, err)
		}
	}
	if len(f.results(false)) != 3 {
		t.Error("a result is gone")
	}
}

func TestLateCopyOfAClaimCannotWithdrawARunningAttempt(t *testing.T) {
	f := newFixture(t, "a")
	f.submit("image", 1)
	n := f.start()
	f.instruct("a", health.Cordon, fleet.Order{Reason: "x"})
	f.claimAs(n, "token")
	f.finish(n, passed(1))
	f.wantJob(1, job.Succeeded)
}

func TestPassSeesWhatAnotherOrchestratorDid(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	other := f.newController()
	f.assign() // so that f has a view to go stale
	f.submit("image", 30)
	for both := []*Controller{f.Controller, other}; f.node("a").State != node.Quarantined; slices.Reverse(both) {
		f.Controller = both[0]
		if f.job(30).State.Ended() {
			t.Fatalf("a is %s", f.node("a").Verdict())
		}
		for _, n := range f.assign() {
			f.Controller = both[1]
			f.claimAs(n, "token")
			if n.Node == "a" {
				f.finish(n, failed(job.Score))
			} else {
				f.finish(n, passed(1))
			}
		}
	}
	if failures := f.node("a").Crashed; failures > 5 {
		t.Errorf("it took %d failures", failures)
	}
}

func TestLargePoolJudgesANodeBeforeGivingItWork(t *testing.T) {
	var names []string
	for i := range 120 {
		names = append(names, fmt.Sprint("n", i))
	}
	f := newFixture(t, names...)
	f.submit("image", 200)
	assigned := f.assign()
	for i, end := range []*journal.End{hardwareFault(journal.KernelLog), passed(1)} {
		f.claimAs(assigned[i], "token")
		f.finish(assigned[i], end)
	}
	next := f.assign()
	if len(assigned) != 120 || len(next) != 1 || next[0].Node != assigned[1].Node ||
		f.node(assigned[0].Node).State != node.Quarantined {
		t.Errorf("after %d assignments came %v", len(assigned), next)
	}
}

func TestJobThatIsAlwaysInterruptedEndsWithoutBlame(t *testing.T) {
	f := newFixture(t, "a")
	sweep := f.submit("image", 1)
	for range 2 { // a retry starts the count again
		if ran := f.drain(func(*job.Attempt) *journal.End { return failed(job.NoAction) }); ran != 10 ||
			f.node("a").Crashed > 0 {
			t.Errorf("it ran %d times, and the node has %+v", ran, f.node("a").Record)
		}
		f.wantJob(1, job.Failed, "interrupted 10 times")
		_, err := f.store.Retry(t.Context(), store.JobFilter{Sweep: sweep})
		testrig.Check(t, err)
	}
}
