package strategy_test

import (
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
	"gpusweep/internal/testrig"
)

func TestDiagnosis(t *testing.T) {
	spec := request.Spec{Diagnose: &request.Suspicion{Job: 9, Suspect: "a", Control: "b", Trait: job.SpecDecoding}}
	const p, f = job.Succeeded, job.Failed
	// The runs are the suspect's with and without the trait, and then the control's.
	for states, want := range map[[4]job.State]request.Conclusion{
		{f, f, p, p}:             request.NodeAtFault,
		{f, "", p, ""}:           request.NodeAtFault,
		{f, p, p, p}:             request.NodeUnderTrait,
		{f, p, f, p}:             request.ConfigAtFault,
		{f, f, f, f}:             request.ConfigAtFault,
		{p, p, p, p}:             request.NotReproduced,
		{p, f, p, p}:             request.Undetermined,
		{f, p, p, f}:             request.Undetermined,
		{f, job.Cancelled, p, p}: request.Undetermined,
		{f, job.Running, p, p}:   request.Pending,
	} {
		var jobs []job.Job
		for i, state := range states {
			j := job.Job{ID: job.ID(i + 1), State: state, Placement: job.Placement{Only: []string{"ab"[i/2:][:1]}}}
			j.Point.SpecDecoding = []string{"mtp", "none"}[i%2]
			if state == f {
				j.Attempts = []job.Attempt{{Failure: &job.Failure{}}}
			}
			if state != "" {
				jobs = append(jobs, j)
			}
		}
		step := strategy.Next(spec, jobs, nil)
		if got := step.Answers[0].Verdict; got != want || step.Done == (want == request.Pending) {
			t.Errorf("%v gives %+v, want %s", states, step, want)
		}
	}
	testrig.WantError(t, strategy.Validate(spec), "cannot be submitted")
}
