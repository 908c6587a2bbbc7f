package cost

import (
	"slices"
	"time"

	"gpusweep/internal/job"
)

// overdueShare is the share of its estimate that a running job is always taken to have left.
const overdueShare = 0.02

// SecondsLeft spreads the work that a sweep has left over as many jobs at once as are running now.
// It counts the points that a search may skip, and not those that a search may add.
//
// It is given the running jobs, some that have succeeded, and a sample of the queued ones, of which there
// are so many in all. The sample must have all the jobs of a shared server, or none.
func SecondsLeft(jobs []job.Job, queued int, now time.Time) float64 {
	estimator := NewEstimator(runsOf(jobs))
	started := map[string]bool{}
	sampled := 0
	for i := range jobs {
		switch jobs[i].State {
		case job.Running:
			started[jobs[i].Server] = true
		case job.Queued:
			sampled++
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
		if j.State == job.Running && len(j.Attempts) > 0 {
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
		if j.State == job.Queued {
			total += left * float64(queued) / float64(sampled)
		} else {
			total += left
		}
		longest = max(longest, left)
	}
	return max(total/max(running, 1), longest)
}

// recentRuns bounds the runs of each config that a sweep's own estimates go by, and so their cost.
const recentRuns = 20

// runsOf returns the latest attempts of some jobs that succeeded. They are a better guide than earlier sweeps.
func runsOf(jobs []job.Job) []PastRun {
	var runs []PastRun
	counts := map[string]int{}
	for i := range slices.Backward(jobs) {
		j := &jobs[i]
		for _, a := range j.Attempts {
			if a.State == job.AttemptSucceeded && counts[j.Config] < recentRuns {
				counts[j.Config]++
				runs = append(runs, PastRun{Config: j.Config, Point: j.Point, Spent: a.Spent()})
			}
		}
	}
	return runs
}
