package cost

import (
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// Held returns how many of a host's GPUs a job keeps from others. A host runs one attempt at a time, so that is all
// of them, on each host of a gang too. A job that needs no GPU, as one that measures an endpoint, holds none.
func Held(needs job.Needs, onHost int) int {
	if needs.GPUs == 0 {
		return 0
	}
	return max(onHost, needs.GPUs)
}

// Hosts is what is known of the hosts that a sweep's jobs may run on.
type Hosts struct {
	Fleet []node.Node
	// Listed has the GPUs of a host by runner label, for a pool that has no node yet, as before Slurm lends one.
	Listed map[string]int
}

// meanHeld returns how many GPUs a job holds on each of its hosts: the mean over the nodes that could run it.
func (h Hosts) meanHeld(j *job.Job) float64 {
	var gpus, nodes int
	for i := range h.Fleet {
		n := &h.Fleet[i]
		fits := n.Facts.GPUError == "" && n.Facts.Lacks(j.Needs) == ""
		if fits && n.Serves(j.Point.Runner) && j.Placement.Allows(n.Name) {
			gpus += Held(j.Needs, n.Facts.GPUs)
			nodes++
		}
	}
	if nodes == 0 {
		return float64(Held(j.Needs, h.Listed[j.Point.Runner]))
	}
	return float64(gpus) / float64(nodes)
}
