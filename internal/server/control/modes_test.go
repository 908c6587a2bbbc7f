package control

import (
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/request"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
)

func firstJobFails(a *job.Attempt) *journal.End {
	if a.Job == 1 {
		return failed("score")
	}
	return passed(1)
}

func (f *fixture) retry(filter store.JobFilter) {
	_, err := f.store.Retry(f.t.Context(), filter)
	testrig.Check(f.t, err)
}

func TestCanaryRunsAlone(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	id := f.submitWith(request.Options{Canary: true}, "v1", 3)
	f.finish(f.start(), passed(1))
	f.wantJob(1, job.Succeeded)
	if assigned := f.assign(); len(assigned) != 2 {
		t.Errorf("after the canary, %v were assigned", assigned)
	}
	f.wantSweep(id, job.Tally{Total: 3, Succeeded: 1, Running: 2})
}

func TestFailedCanaryStopsTheSweepUntilARetry(t *testing.T) {
	f := newFixture(t, "a")
	id := f.submitWith(request.Options{Canary: true}, "v1", 3)
	f.drain(firstJobFails)
	f.wantSweep(id, job.Tally{Total: 3, Failed: 1, Cancelled: 2})

	f.retry(store.JobFilter{Job: 3}) // asked for by name, so it does not wait
	f.drain(allPass)
	f.wantJob(3, job.Succeeded)

	f.beat("b", "")
	f.retry(store.JobFilter{Sweep: id})
	if f.job(1).Waits || !f.job(2).Waits {
		t.Error("a retry of the sweep does not start with its canary")
	}
	f.drain(allPass)
	f.wantSweep(id, job.Tally{Total: 3, Succeeded: 3})
}

func TestFailFastCancelsOnlyItsOwnSweepAndOnlyOnce(t *testing.T) {
	f := newFixture(t, "a")
	id, other := f.submitWith(request.Options{FailFast: true}, "v1", 3), f.submit("v2", 2)
	f.drain(firstJobFails)
	f.wantSweep(id, job.Tally{Total: 3, Failed: 1, Cancelled: 2})
	f.wantSweep(other, job.Tally{Total: 2, Succeeded: 2})

	f.retry(store.JobFilter{Job: 2})
	f.drain(allPass)
	f.wantJob(2, job.Succeeded)
}

func TestOnlyValidResultsOfIdenticalPointsAreReused(t *testing.T) {
	f := newFixture(t, "a")
	f.submit("v1", 2)
	f.drain(func(a *job.Attempt) *journal.End {
		end := passed(7)
		if a.Job == 2 {
			end.Measurement.Warnings = []string{"the client fell behind"}
		}
		return end
	})
	f.submitWith(request.Options{Fast: true}, "v1", 3)
	f.drain(allPass)

	id := f.submitWith(request.Options{Reuse: true, Canary: true}, "v1", 3)
	f.wantSweep(id, job.Tally{Total: 3, Succeeded: 1, Queued: 2})
	results, err := f.store.Results(t.Context(), store.ResultFilter{JobFilter: store.JobFilter{Sweep: id}}, store.Page{})
	testrig.Check(t, err)
	if r := results[0]; r.Summary.ThroughputPerGPU != 7 || r.ReusedFrom.Job != 1 {
		t.Errorf("the result is %+v", r)
	}
	if ran := f.drain(allPass); ran != 2 {
		t.Errorf("%d jobs ran, want the flagged one and the one that was only run shortened", ran)
	}
	f.wantSweep(f.submitWith(request.Options{Reuse: true}, "v2", 1), job.Tally{Total: 1, Queued: 1})
	for _, elsewhere := range []job.Placement{{Only: []string{"b"}}, {Except: []string{"a"}}} {
		f.wantSweep(f.submitWith(request.Options{Reuse: true, Nodes: elsewhere}, "v1", 1), job.Tally{Total: 1, Queued: 1})
	}
}
