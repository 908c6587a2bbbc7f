package cost

import "gpusweep/internal/job"

// A Total is what some jobs are expected to take, if none fails.
type Total struct {
	NodeHours, GPUHours float64
}

// Of sums the estimates of the jobs that take no earlier result. Jobs that share a server start it once.
func Of(jobs []job.Job) Total {
	var total Total
	started := map[string]bool{}
	for i := range jobs {
		j := &jobs[i]
		if j.Reuses != nil {
			continue
		}
		expected := j.Expected()
		seconds := expected.RunSeconds
		if j.Server == "" || !started[j.Server] {
			seconds += expected.StartSeconds
		}
		started[j.Server] = true
		total.NodeHours += seconds / 3600 * float64(j.Needs.Hosts())
		total.GPUHours += seconds / 3600 * float64(j.Point.GPUs())
	}
	return total
}
