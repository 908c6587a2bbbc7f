package control

import (
	"slices"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
)

func allPass(*job.Attempt) *journal.End { return passed(100) }

func failingOn(name string) func(*job.Attempt) *journal.End {
	return func(a *job.Attempt) *journal.End {
		if a.Node == name {
			return failed(job.Score)
		}
		return passed(100)
	}
}

func TestQuarantineRefundsAndProbationReadmits(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	id := f.submit("img", 20)
	f.drain(failingOn("a"))
	f.wantSweep(id, job.Tally{Total: 20, Succeeded: 20})
	events, err := f.store.Events(t.Context(), "a", store.Page{})
	testrig.Check(t, err)
	if n := f.node("a"); n.State != node.Quarantined || n.Crashed != 4 || len(events[0].Attempts) != 4 ||
		!f.job(1).Attempts[0].Refunded {
		t.Fatalf("a is %s after %d crashes, with events %+v", n.State, n.Crashed, events)
	}

	f.sql(`UPDATE nodes SET standing = jsonb_set(standing, '{cases,0,since}', to_jsonb(now() - interval '3 hours'))
		WHERE name = 'a'`)
	if probes := f.drain(allPass); probes != 3 || f.node("a").State != node.Healthy || len(f.results(true)) != 20 {
		t.Errorf("after %d probes, a is %s and there are %d results", probes, f.node("a").State, len(f.results(true)))
	}
}

func TestBadArmIsBlockedUntilEditedOrRetried(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.submit("good", 1)
	f.drain(allPass)
	id := f.submit("bad", 30)
	if ran := f.drain(func(*job.Attempt) *journal.End { return failed(job.Confirm) }); ran != 4 {
		t.Errorf("the arm cost %d attempts, want one on each node and one to confirm", ran)
	}
	f.wantSweep(id, job.Tally{Total: 30, Failed: 30})
	f.wantJob(31, job.Failed, "blocked as a config fault")

	again := f.submit("bad", 2)
	edited := f.submit("mended", 2)
	f.drain(allPass)
	f.wantSweep(again, job.Tally{Total: 2, Failed: 2})
	f.wantSweep(edited, job.Tally{Total: 2, Succeeded: 2})

	_, err := f.store.Retry(t.Context(), store.JobFilter{Sweep: id})
	testrig.Check(t, err)
	f.drain(allPass)
	f.wantSweep(id, job.Tally{Total: 30, Succeeded: 30})
}

func TestOutageBlamesNobodyAndLosesNothing(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.submit("good", 1)
	f.drain(allPass)
	id := f.submit("img", 9)
	if ran := f.drain(func(*job.Attempt) *journal.End { return failed(job.Score) }); ran != 5 {
		t.Errorf("the outage cost %d attempts, want one on each node and two of a good job", ran)
	}
	pools, err := f.store.Pools(t.Context())
	testrig.Check(t, err)
	testrig.WantText(t, pools[0].Outage.Evidence, "has an incident")
	if !f.job(2).Attempts[0].Void {
		t.Error("a failure in the outage still counts")
	}

	f.sql(`UPDATE loads SET ended_at = ended_at - interval '11 minutes'`)
	f.drain(allPass)
	f.wantSweep(id, job.Tally{Total: 9, Succeeded: 9})
}

func TestSlowNodesResultsAreFlagged(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	slowA := func(a *job.Attempt) *journal.End {
		return passed(map[string]float64{"a": 80, "b": 100, "c": 101}[a.Node])
	}
	f.submit("img", 6)
	f.drain(slowA)
	_, err := f.SetReference(t.Context(), pool, 1)
	testrig.Check(t, err)
	f.drain(slowA)
	testrig.WantText(t, f.node("a").Evidence, "quarantined as slow", "80% and 80%")
	for _, r := range f.results(false) {
		if slices.Contains(r.Marks(), "flagged") != (r.Node == "a") {
			t.Errorf("%s from %s has warnings %q", r.Job, r.Node, r.Warnings)
		}
	}
}

func TestRetryOfAJobThatFailsEverywhereBlamesNoNode(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.submit("good", 1)
	f.drain(allPass)
	id := f.submit("bad", 1)
	badFails := func(a *job.Attempt) *journal.End {
		if a.Job == 1 {
			return passed(100)
		}
		return failed(job.Score)
	}
	first := f.drain(badFails)
	for range 3 {
		testrig.Check(t, f.Retry(t.Context(), store.JobFilter{Sweep: id}))
		if again := f.drain(badFails); again > first {
			t.Errorf("a retry cost %d attempts, where the sweep had cost %d", again, first)
		}
		f.wantJob(2, job.Failed, "on 3 nodes")
	}
	for _, name := range []string{"a", "b", "c"} {
		events, err := f.store.Events(t.Context(), name, store.Page{})
		testrig.Check(t, err)
		if len(events) > 0 {
			t.Errorf("%s was judged: %s", name, events[len(events)-1].Evidence)
		}
	}
}
