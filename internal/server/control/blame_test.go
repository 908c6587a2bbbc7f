package control

import (
	"slices"
	"testing"

	"gpusweep/internal/fleet"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
)

// hardwareFault is the end that an agent of any release sends for a line about an NVLink in one of the logs.
func hardwareFault(log string) *journal.End {
	end := journal.Failed(job.StageServer, "the server exited")
	end.Failure.Finding = job.Finding{
		Class: "gpu-link-error", Blame: job.BlameNode, Action: job.Quarantine,
		Log: log, Line: 1, Evidence: "uncorrectable NVLink error",
	}
	return end
}

func (f *fixture) countQuarantined() int {
	nodes, err := f.store.Nodes(f.t.Context())
	testrig.Check(f.t, err)
	return len(slices.DeleteFunc(nodes, func(n node.Node) bool { return n.State != node.Quarantined }))
}

func TestOneJobCannotEmptyAPool(t *testing.T) {
	for log, want := range map[string]int{"server.log": 0, journal.KernelLog: 2} {
		t.Run(log, func(t *testing.T) {
			f := newFixture(t, "a", "b", "c", "d", "e", "f")
			f.submit("img", 1)
			f.drain(func(*job.Attempt) *journal.End { return hardwareFault(log) })
			f.wantJob(1, job.Failed, "on 3 nodes")
			if got := f.countQuarantined(); got != want {
				t.Errorf("%d of 6 nodes are quarantined, want %d", got, want)
			}
		})
	}
}

func TestAPassLiftsTheBlockOnItsArm(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.submit("good", 1)
	f.drain(allPass)
	id := f.submit("img", 6)
	first := f.assign()
	for _, n := range first {
		f.claimAs(n, "token")
	}
	f.finish(first[0], failed(job.Confirm))
	f.finish(first[1], failed(job.Confirm))
	// The hold lets nothing start beside the third point, so the lowest is given a second failure here.
	f.sql(`UPDATE loads SET job_id = 2 WHERE state = 'failed'; UPDATE jobs SET state = 'failed' WHERE id = 2`)
	f.Controller = f.newController()
	f.assign()
	f.wantJob(7, job.Failed, "blocked as a config fault")

	f.finish(first[2], passed(100))
	f.drain(allPass)
	f.wantSweep(id, job.Tally{Total: 6, Succeeded: 5, Failed: 1})
}

func TestAReleasedNodeGetsATrialJob(t *testing.T) {
	f := newFixture(t, "a")
	id := f.submit("img", 2)
	f.finish(f.start(), hardwareFault(journal.KernelLog))
	if ran := f.drain(allPass); ran != 0 {
		t.Fatalf("a quarantined node ran %d attempts", ran)
	}
	f.instruct("a", health.Release, fleet.Order{Reason: "reseated"})
	f.drain(allPass)
	f.wantSweep(id, job.Tally{Total: 2, Succeeded: 2})
	if n := f.node("a"); n.State != node.Healthy {
		t.Errorf("a is %s: %s", n.State, n.Evidence)
	}
}

func TestRemovingARetiredNode(t *testing.T) {
	f := newFixture(t, "a")
	id := f.submit("img", 2)
	f.finish(f.start(), passed(100))
	lost := f.start()
	order := fleet.Order{Reason: "sent back"}
	_, err := f.RemoveNode(t.Context(), "a", order)
	testrig.WantError(t, err, "a is online")

	testrig.Check(t, f.store.Leave(t.Context(), "a", pool))
	removed, err := f.RemoveNode(t.Context(), "a", order)
	testrig.Check(t, err)
	attempt, err := f.store.Attempt(t.Context(), lost.Attempt)
	testrig.Check(t, err)
	nodes, err := f.store.Nodes(t.Context())
	testrig.Check(t, err)
	if attempt.Open || attempt.State != job.AttemptLost || len(nodes) != 0 || !removed.Removed || removed.Passed != 1 {
		t.Fatalf("the attempt is %+v, the fleet %+v, and the node %+v", attempt, nodes, removed)
	}
	_, err = f.RemoveNode(t.Context(), "a", order)
	testrig.WantError(t, err, "removed already")
	f.assign()

	f.beat("a", "") // it comes back after all
	f.drain(allPass)
	f.wantSweep(id, job.Tally{Total: 2, Succeeded: 2})
}

func TestFailuresAreGroupedByFingerprint(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.submit("img", 1)
	evidence := map[string]string{"a": "[rank1]: KeyError: 7", "b": "[rank2]: KeyError: 9", "c": "ValueError: no\x00"}
	f.drain(func(a *job.Attempt) *journal.End {
		end := failed(job.Score)
		end.Failure.Evidence = evidence[a.Node]
		return end
	})
	t.Helper()
	groups, err := f.store.CrashGroups(t.Context(), fleet.CrashFilter{}, 10)
	testrig.Check(t, err)
	if len(groups) != 2 || !slices.Equal(groups[0].Nodes, []string{"a", "b"}) || groups[1].Evidence != evidence["c"] {
		t.Fatalf("the groups are %+v", groups)
	}
	alike, err := f.store.EndedAttempts(t.Context(), fleet.CrashFilter{Fingerprint: groups[0].Fingerprint}, 10)
	testrig.Check(t, err)
	if len(alike) != 2 || alike[0].Failure.Fingerprint != groups[0].Fingerprint {
		t.Errorf("the first group's attempts are %+v", alike)
	}
	counts, err := f.store.Crashes(t.Context(), fleet.CrashFilter{}, store.ByFingerprint)
	testrig.Check(t, err)
	if len(counts) != 3 ||
		counts[0] != (fleet.CrashCount{Node: "a", Work: groups[0].Fingerprint, Failed: 1, Attempts: 1}) {
		t.Errorf("the counts are %+v", counts)
	}
}
