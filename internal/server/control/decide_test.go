package control

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/fleet"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/request"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
)

// acquit gives a job its tries back, as a verdict against its node does.
func (f *fixture) acquit(id job.ID) {
	f.t.Helper()
	err := f.store.LockPool(f.t.Context(), store.NewView(pool), func(pass *store.Pass) error {
		var verdict health.Verdict
		for _, a := range f.job(id).Attempts {
			verdict.Blame = append(verdict.Blame, a.ID)
		}
		return pass.Enforce(f.t.Context(), &verdict)
	})
	testrig.Check(f.t, err)
	testrig.Check(f.t, f.decide(f.t.Context()))
}

func (f *fixture) wantState(id job.SweepID, want job.State) {
	f.t.Helper()
	s, err := f.store.Sweep(f.t.Context(), id)
	testrig.Check(f.t, err)
	if s.State != want {
		f.t.Errorf("%s is %s with %+v, want %s", id, s.State, s.Jobs, want)
	}
}

func (f *fixture) searchAnswer(id job.SweepID) request.Answer {
	f.t.Helper()
	search, err := f.Search(f.t.Context(), id)
	testrig.Check(f.t, err)
	return search.Answers[0]
}

func TestAnAcquittalUndoesItsCancellations(t *testing.T) {
	for name, options := range map[string]request.Options{"canary": {Canary: true}, "fail-fast": {FailFast: true}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "a")
			id := f.submitWith(options, "v1", 4)
			f.drain(firstJobFails)
			f.wantSweep(id, job.Tally{Total: 4, Failed: 1, Cancelled: 3})
			testrig.Check(t, f.Cancel(t.Context(), store.JobFilter{Job: 4}))

			f.acquit(1)
			f.wantSweep(id, job.Tally{Total: 4, Queued: 3, Cancelled: 1})
			if f.job(2).Waits != options.Canary {
				t.Errorf("the revived job is %+v", f.job(2))
			}
			f.drain(allPass)
			f.wantSweep(id, job.Tally{Total: 4, Succeeded: 3, Cancelled: 1})
		})
	}
}

func TestAGridReachesThePlansAndTheResults(t *testing.T) {
	f := newFixture(t, "a")
	f.submitWith(request.Options{Vary: []request.Axis{
		{Name: "max-num-seqs", Values: []string{"71", "72"}},
		{Name: "env.X", Values: []string{"on"}},
		{Name: "conc", Values: []string{"5", "7"}},
	}}, "v1", 3)
	f.drain(func(a *job.Attempt) *journal.End {
		launched, err := f.store.Plan(t.Context(), a.ID)
		testrig.Check(t, err)
		want := "--max-num-seqs " + f.job(a.Job).Variant.Value("max-num-seqs")
		testrig.WantText(t, strings.Join(launched.Server().Argv, " "), want)
		return passed(1)
	})
	var labels []string
	for _, r := range f.results(false) {
		labels = append(labels, fmt.Sprint(r.Variant, " ", r.Point.Conc))
	}
	want := "max-num-seqs=71 env.X=on 5; max-num-seqs=71 env.X=on 7; max-num-seqs=72 env.X=on 5; max-num-seqs=72 env.X=on 7"
	if got := strings.Join(labels, "; "); got != want {
		t.Errorf("the results are %s", got)
	}
	names, repeats, err := f.store.VariedNames(t.Context(), store.JobFilter{})
	testrig.Check(t, err)
	if repeats || !slices.Equal(names, []string{"env.X", "max-num-seqs"}) {
		t.Errorf("the columns are %v, with repeats: %t", names, repeats)
	}
}

func TestRepeatsRunOnDifferentNodes(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.submitWith(request.Options{Repeat: 3}, "v1", 3) // in the order of the queue, each point would keep to one node
	f.drain(allPass)
	places := map[string]bool{}
	for _, r := range f.results(false) {
		places[fmt.Sprint(r.Point.Conc, r.Node)] = true
	}
	if len(places) != 9 {
		t.Errorf("the points ran at %v", places)
	}
}

// slowsWithLoad has a p90 TTFT of 50 ms for each lane.
func (f *fixture) slowsWithLoad(a *job.Attempt) *journal.End {
	end := passed(1)
	ttft := 0.05 * float64(f.job(a.Job).Point.Conc)
	end.Measurement.Latency.TTFT.P90 = ttft
	return end
}

func TestAnSLOSearchSurvivesARestartAndACancel(t *testing.T) {
	f := newFixture(t, "a")
	id := f.submitWith(request.Options{Search: request.Spec{SLO: &request.SLO{Objective: "p90 TTFT < 0.93s"}}}, "v1", 8)
	first := f.start()
	f.finish(first, f.slowsWithLoad(&job.Attempt{Job: 1}))
	f.wantState(id, job.Running) // though its only job has ended

	testrig.Check(t, f.Cancel(t.Context(), store.JobFilter{Sweep: id}))
	if ran := f.drain(f.slowsWithLoad); ran != 0 {
		t.Errorf("%d jobs ran after the cancel", ran)
	}
	f.wantState(id, job.Cancelled)

	f.Controller = f.newController()
	testrig.Check(t, f.Retry(t.Context(), store.JobFilter{Sweep: id}))
	f.drain(f.slowsWithLoad)
	f.wantState(id, job.Succeeded)
	if answer := f.searchAnswer(id); !answer.Final || answer.Conc != 18 {
		t.Errorf("the answer is %+v", answer)
	}
}

func TestAFrontierSearchSkipsADominatedArm(t *testing.T) {
	f := newFixture(t, "a", "b")
	id := f.submitWith(request.Options{
		Search: request.Spec{Frontier: true},
		Vary:   []request.Axis{{Name: "env.SPEED", Values: []string{"fast", "slow"}}},
	}, "v1", 4)
	f.drain(func(a *job.Attempt) *journal.End {
		j := f.job(a.Job)
		interactivity := map[string]float64{"fast": 100,
			"slow": 50}[j.Variant.Value("env.SPEED")] / (1 + 0.2*float64(j.Point.Conc))
		end := passed(interactivity * float64(j.Point.Conc))
		end.Measurement.Summary.Interactivity = interactivity
		return end
	})
	f.wantSweep(id, job.Tally{Total: 8, Succeeded: 6, Skipped: 2})
	f.wantState(id, job.Succeeded)
	f.wantJob(6, job.Skipped, "predicted at", "env.SPEED=fast")
	if len(f.results(true)) != 6 {
		t.Error("a prediction was stored as a result")
	}
}

func TestAFrontierSearchRepeatsItsPointsAndRunsAFlaggedOneAgain(t *testing.T) {
	f := newFixture(t, "a", "b")
	id := f.submitWith(request.Options{Search: request.Spec{Frontier: true}, Repeat: 2}, "v1", 3)
	f.drain(func(a *job.Attempt) *journal.End {
		j := f.job(a.Job)
		interactivity := 100 / (1 + 0.2*float64(j.Point.Conc))
		end := passed(interactivity * float64(j.Point.Conc))
		end.Measurement.Summary.Interactivity = interactivity
		if j.Point.Conc == 2 && j.Repeat < 3 {
			end.Measurement.Warnings = []string{"the replies came in batches"}
		}
		return end
	})
	f.wantSweep(id, job.Tally{Total: 7, Succeeded: 7})
	f.wantState(id, job.Succeeded)
	testrig.WantText(t, f.searchAnswer(id).Text, "measured 3 of 3 points")
}

func TestABisectionBlamesNothingAndChecksOnASecondNode(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	images := []string{"v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8"}
	id := f.submitWith(bisection(images...), "v0", 1)
	nodes := map[string]bool{}
	f.drain(func(a *job.Attempt) *journal.End {
		nodes[a.Node] = true
		if f.job(a.Job).Repeat == 1 && len(nodes) > 1 {
			t.Errorf("the first run of an image, %s, left the baseline's node", a.Job)
		}
		if f.job(a.Job).Point.Image >= "v3" {
			return failed(job.Score)
		}
		return passed(100)
	})
	f.wantState(id, job.Succeeded)
	if answer := f.searchAnswer(id); answer.Image != "v3" || len(nodes) < 2 {
		t.Errorf("the answer is %+v, from the nodes %v", answer, nodes)
	}
	status, err := f.store.Pool(t.Context(), pool)
	testrig.Check(t, err)
	if len(status.Holds)+len(f.node("a").Cases)+len(f.node("b").Cases) > 0 {
		t.Errorf("the crashes led to %+v, %+v and %+v", status.Holds, f.node("a").Cases, f.node("b").Cases)
	}
}

func bisection(images ...string) request.Options {
	return request.Options{Search: request.Spec{Bisect: &request.Bisection{Images: images}}}
}

func TestABisectionMovesOnWhenItsNodeGoes(t *testing.T) {
	f := newFixture(t, "a")
	id := f.submitWith(bisection("v1", "v2", "v3"), "v0", 1)
	f.finish(f.start(), passed(100))
	f.instruct("a", health.Cordon, fleet.Order{Reason: "retiring"})
	if assigned := f.assign(); len(assigned) > 0 || !slices.Equal(f.job(2).Placement.Only, []string{"a"}) {
		t.Fatalf("assigned %v, and the next job is %+v", assigned, f.job(2))
	}
	f.beat("b", "")
	testrig.Check(t, f.expire(t.Context()))
	f.drain(func(*job.Attempt) *journal.End { return passed(100) })
	f.wantState(id, job.Succeeded)
	if answer := f.searchAnswer(id); answer.Outcome != job.No {
		t.Errorf("the answer is %+v", answer)
	}
}

func TestABisectionNeedsANodeThatRunsImages(t *testing.T) {
	f := newFixture(t)
	f.beatWith("a", node.Facts{GPUs: 8, Sandbox: job.SandboxProcess}, "")
	_, err := f.Submit(t.Context(), requestFor(bisection("v1", "v2"), "v0", 1))
	testrig.WantError(t, err, "a has the process sandbox")

	f.beatWith("b", node.Facts{GPUs: 8, Sandbox: job.SandboxDocker}, "")
	id := f.submitWith(bisection("v1", "v2"), "v0", 1)
	f.drain(func(a *job.Attempt) *journal.End {
		if a.Node != "b" {
			t.Errorf("%s ran on %s", a.Job, a.Node)
		}
		return passed(100)
	})
	f.wantState(id, job.Succeeded)
}

func TestASearchThatCannotTellFailsItsSweep(t *testing.T) {
	f := newFixture(t, "a")
	id := f.submitWith(bisection("v1", "v2"), "v0", 1)
	f.drain(func(*job.Attempt) *journal.End {
		end := passed(100)
		end.Measurement.Warnings = []string{"the replies came in batches"}
		return end
	})
	f.wantState(id, job.Failed)
	if answer := f.searchAnswer(id); answer.Outcome != job.CannotTell {
		t.Errorf("the answer is %+v", answer)
	}
}

func TestAnSLOSearchRepeatsOnOtherNodes(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	slo := request.Spec{SLO: &request.SLO{Objective: "p90 TTFT < 0.23s"}}
	id := f.submitWith(request.Options{Search: slo, Repeat: 3}, "v1", 8)
	f.drain(f.slowsWithLoad)
	nodes := map[string]bool{}
	for _, r := range f.results(false) {
		if r.Point.Conc == 4 {
			nodes[r.Node] = true
		}
	}
	if answer := f.searchAnswer(id); answer.Conc != 4 || len(nodes) < 2 {
		t.Errorf("the answer is %+v, from the nodes %v", answer, nodes)
	}
}

func TestEstimatesComeFromPastAttempts(t *testing.T) {
	f := newFixture(t, "a")
	id := f.submit("v1", 2)
	f.drain(allPass)
	f.sql(`UPDATE loads SET stages = '[{"stage": "server", "at": "2026-01-01T00:00:00Z", "seconds": 300},
		{"stage": "workload", "at": "2026-01-01T00:05:00Z", "seconds": 4200},
		{"stage": "cleanup", "at": "2026-01-01T01:15:00Z", "seconds": 1}]'`)

	preview, err := f.Preview(t.Context(), requestFor(request.Options{Duration: 600}, "v2", 1))
	testrig.Check(t, err)
	// The past loads took ten minutes beyond their hour.
	if got := preview.Points[0].Estimate; got != (job.Estimate{StartSeconds: 300, RunSeconds: 1200, PastRuns: 2}) {
		t.Errorf("the estimate is %+v", got)
	}
	f.submit("v2", 1)
	if minutes := f.job(3).Demand().RunTime.Minutes(); minutes < 76.9 || minutes > 77.1 {
		t.Errorf("a pilot must have %v minutes, want 70 and a tenth more", minutes)
	}
	timing, err := f.Timing(t.Context(), id)
	testrig.Check(t, err)
	if got := fmt.Sprintf("%.2f %.2f", timing.GPUHours.Measuring, timing.GPUHours.Loading); got != "18.67 1.33" {
		t.Errorf("the GPU-hours are %+v", timing.GPUHours)
	}
}
