package strategy

import (
	"fmt"

	"gpusweep/internal/job"
)

// A Halt cancels a job because of how another ended.
type Halt struct {
	Job    job.ID
	Cause  job.ID
	Reason string
}

// A Revival queues again a job that was halted.
type Revival struct {
	Job            job.ID
	WaitsForCanary bool
}

// halt applies the canary and fail-fast rules.
//
// Each end is acted on once, while it differs from the job's Seen, so a job that is retried by name can run.
func halt(jobs []job.Job) Step {
	var canary *job.Job
	failedFamilies := map[string]bool{}
	newFailures := map[string]job.ID{} // the first of each family
	for i := range jobs {
		j := &jobs[i]
		if j.Canary {
			canary = j
		}
		if j.Family == "" || j.State != job.Failed {
			continue
		}
		failedFamilies[j.Family] = true
		if j.Seen != job.Failed && newFailures[j.Family] == 0 {
			newFailures[j.Family] = j.ID
		}
	}
	canaryPassed := canary == nil || canary.State == job.Succeeded
	canaryPending := canary != nil && !canary.State.Ended()
	canaryFailed := !canaryPassed && !canaryPending

	var step Step
	for i := range jobs {
		j := &jobs[i]
		live := !j.State.Ended()
		switch {
		case live && canaryFailed && canary.Seen != canary.State:
			reason := fmt.Sprintf("the canary, %s, did not succeed", canary.ID)
			step.Cancel = append(step.Cancel, Halt{Job: j.ID, Cause: canary.ID, Reason: reason})
		case live && newFailures[j.Family] != 0:
			cause := newFailures[j.Family]
			step.Cancel = append(step.Cancel, Halt{Job: j.ID, Cause: cause, Reason: fmt.Sprintf("fail-fast: %s failed", cause)})
		case j.State == job.Cancelled && j.HaltedBy != 0 && !canaryFailed && !failedFamilies[j.Family]:
			// A verdict has given the failed job its tries back, or a lost attempt has delivered its result.
			step.Revive = append(step.Revive, Revival{Job: j.ID, WaitsForCanary: canaryPending})
		case j.Waits && !canaryPending:
			step.Admit = append(step.Admit, j.ID)
		}
	}
	return step
}
