package cost

import "gpusweep/internal/job"

// A Usage sums some attempts that each held the same number of GPUs. A gang counts as one attempt.
type Usage struct {
	GPUs  int
	State job.AttemptState
	// Held is the seconds for which they held their GPUs.
	Held float64
	// Ended has the seconds in each stage that ended. Unended has those of each attempt's
	// last stage, if nothing followed it, until the attempt ended or until now.
	Ended, Unended map[job.Stage]float64
}

// Account says where the time of a sweep's attempts went. It is also given the GPU-seconds between them.
func Account(usage []Usage, gpuSecondsBetween float64) job.Timing {
	hours := &job.GPUHours{Idle: gpuSecondsBetween / 3600}
	stages := map[job.Stage]float64{}
	for _, u := range usage {
		var spent job.Spent
		for _, stage := range job.Stages {
			stages[stage] += u.Ended[stage]
			spent.Add(stage, u.Ended[stage]+u.Unended[stage])
		}
		perSecond := float64(u.GPUs) / 3600
		if u.State == job.AttemptFailed || u.State == job.AttemptLost || u.State == job.AttemptCancelled {
			hours.Lost += perSecond * u.Held
			continue
		}
		hours.Measuring += perSecond * (spent.Load + spent.Eval)
		hours.Loading += perSecond * spent.Start
		hours.Idle += perSecond * max(u.Held-spent.Start-spent.Load-spent.Eval, 0)
	}
	return job.Timing{GPUHours: hours, Stages: job.StageTimes(stages)}
}
