package job

import "time"

// GPUHours says what became of the GPUs that a sweep's jobs held.
type GPUHours struct {
	Measuring float64 `json:"measuring" doc:"Under a load or an eval, with its warm-up"`
	Loading   float64 `json:"loading" doc:"Pulling, downloading, installing and starting servers"`
	Lost      float64 `json:"lost" doc:"All of each attempt that failed, was lost or was stopped"`
	Idle      float64 `json:"idle" doc:"Between stages, and from the end of one of the sweep's jobs to the start of its next on the same node"`
}

// Total is the sum of the parts.
func (h GPUHours) Total() float64 { return h.Measuring + h.Loading + h.Lost + h.Idle }

// SweepTiming accounts for a sweep's jobs. It is given the GPU-seconds that nodes spent between them.
func SweepTiming(jobs []Job, gpuSecondsBetween float64, now time.Time) Timing {
	timing := TimingOf(AttemptsOf(jobs)...)
	timing.SecondsLeft = secondsLeft(jobs, now)
	hours := &GPUHours{Idle: gpuSecondsBetween / 3600}
	for i := range jobs {
		for _, a := range jobs[i].Attempts {
			hours.add(a, jobs[i].Point.GPUs(), now)
		}
	}
	timing.GPUHours = hours
	return timing
}

func (h *GPUHours) add(a Attempt, gpus int, now time.Time) {
	if a.EndedAt == nil {
		a.EndedAt = &now
	}
	perSecond := float64(gpus) / 3600
	held := max(a.EndedAt.Sub(a.CreatedAt).Seconds(), 0)
	if a.State == AttemptFailed || a.State == AttemptLost || a.State == AttemptCancelled {
		h.Lost += perSecond * held
		return
	}
	spent := a.Spent()
	h.Measuring += perSecond * (spent.Load + spent.Eval)
	h.Loading += perSecond * spent.Start
	h.Idle += perSecond * max(held-spent.Start-spent.Load-spent.Eval, 0)
}

// overdueShare is the share of its estimate that a running job is always taken to have left.
const overdueShare = 0.02

// secondsLeft spreads the work that is left over as many jobs at once as are running now.
// It counts the points that a search may skip, and not those that a search may add.
func secondsLeft(jobs []Job, now time.Time) float64 {
	estimator := NewEstimator(runsOf(jobs))
	started := map[string]bool{}
	for i := range jobs {
		if jobs[i].State == Running {
			started[jobs[i].Server] = true
		}
	}
	var total, longest, running float64
	for i := range jobs {
		j := &jobs[i]
		if j.State.Ended() {
			continue
		}
		expected := j.Expected()
		if own := estimator.Estimate(j); own != nil {
			expected = *own
		}
		left := expected.RunSeconds
		if j.State == Running && len(j.Attempts) > 0 {
			running++
			a := j.Attempts[len(j.Attempts)-1]
			if a.Load <= 1 {
				left += expected.StartSeconds
			}
			left = max(left-now.Sub(a.CreatedAt).Seconds(), overdueShare*left)
		} else if j.Server == "" || !started[j.Server] {
			left += expected.StartSeconds
			started[j.Server] = true
		}
		total += left
		longest = max(longest, left)
	}
	return max(total/max(running, 1), longest)
}

// recentRuns bounds the runs of each config that a sweep's own estimates go by, and so their cost.
const recentRuns = 20

// runsOf returns the latest attempts of some jobs that succeeded. They are a better guide than earlier sweeps.
func runsOf(jobs []Job) []PastRun {
	var runs []PastRun
	counts := map[string]int{}
	for i := len(jobs) - 1; i >= 0; i-- {
		j := &jobs[i]
		for _, a := range j.Attempts {
			if a.State == AttemptSucceeded && counts[j.Config] < recentRuns {
				counts[j.Config]++
				runs = append(runs, PastRun{Config: j.Config, Point: j.Point, Spent: a.Spent()})
			}
		}
	}
	return runs
}
