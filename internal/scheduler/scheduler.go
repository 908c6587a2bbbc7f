// Package scheduler decides which job runs on which node. It is a function of
// a snapshot, and the same one runs in production and in virtual time.
package scheduler

import (
	"slices"
	"sync"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// An Assignment is a job to start on an idle node.
type Assignment struct {
	Node    string
	Job     *job.Demand
	Purpose job.Purpose
}

// Assign places the verdict's probes, and then jobs from the queue in order.
// A job holds its whole node, since a neighbour would disturb the measurement.
func Assign(v *health.Verdict, queue []*job.Demand) (assignments []Assignment) {
	var idle []*node.Node
	var running []node.Running
	for i := range v.Nodes {
		switch n := &v.Nodes[i]; {
		case n.Idle():
			idle = append(idle, n)
		case n.Running != nil && n.Online && len(v.Holds) > 0:
			running = append(running, *n.Running)
		}
	}
	assign := func(name string, d *job.Demand, purpose job.Purpose) {
		assignments = append(assignments, Assignment{name, d, purpose})
		running = append(running, node.Running{Arm: d.Arm, Image: d.Image, Purpose: purpose})
		idle = slices.DeleteFunc(idle, func(n *node.Node) bool { return n.Name == name })
	}
	for _, p := range v.Probes {
		assign(p.Node, p.Job, p.Purpose)
	}
	if v.Outage.State != "" {
		return assignments
	}
	turns := nextUnderHolds(v.Holds, queue)
	for _, d := range queue {
		if len(idle) == 0 {
			break
		}
		if n := place(d, idle, v); n != nil && !heldBack(d, v.Holds, turns, running) {
			assign(n.Name, d, d.Purpose)
		}
	}
	return assignments
}

func eligible(n *node.Node, d *job.Demand) bool {
	return n.Available() && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil
}

// pilotWait is how long a retry waits for Slurm to lend another host. The others may all be drained.
const pilotWait = 30 * time.Minute

// choosy reports whether a retry should wait for a node where it has not
// failed. Trying the same node again would prove nothing.
func choosy(d *job.Demand, v *health.Verdict) bool {
	for i := 0; i < len(v.Nodes) && len(d.FailedOn) > 0; i++ {
		n := &v.Nodes[i]
		there := n.Available() || n.Away() && v.At.Sub(d.FailedAt) < pilotWait
		if there && !slices.Contains(d.FailedOn, n.Name) && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil {
			return true
		}
	}
	return false
}

// place picks an idle node, or nil. It prefers one that has the weights, which
// can be 1.5 TB, and then one that has the image.
func place(d *job.Demand, idle []*node.Node, v *health.Verdict) (best *node.Node) {
	choosy, most := choosy(d, v), -1
	model, image := job.RepoInput("model", d.Model), sync.OnceValue(func() job.Input { return job.ImageInput(d.Image) })
	for _, n := range idle {
		if !eligible(n, d) || choosy && slices.Contains(d.FailedOn, n.Name) {
			continue
		}
		stocked := 0
		if n.Facts.Has(model) {
			stocked += 2
		}
		if len(n.Facts.Staged) > 0 && slices.Contains(n.Facts.Staged, image()) {
			stocked++
		}
		if stocked > most {
			best, most = n, stocked
		}
	}
	return best
}

// nextUnderHolds returns, for each hold, the one job that it lets through.
func nextUnderHolds(holds []health.Hold, queue []*job.Demand) []*job.Demand {
	turns := make([]*job.Demand, len(holds))
	for i := range holds {
		for _, d := range queue {
			if !holds[i].Blocked && d.Purpose == job.Work && holds[i].Covers(d.Arm, d.Image) && (turns[i] == nil || d.Conc < turns[i].Conc) {
				turns[i] = d
			}
		}
	}
	return turns
}

func heldBack(d *job.Demand, holds []health.Hold, turns []*job.Demand, running []node.Running) bool {
	for i := range holds {
		h := &holds[i]
		underway := func(r node.Running) bool { return r.Purpose == job.Work && h.Covers(r.Arm, r.Image) }
		if d.Purpose == job.Work && h.Covers(d.Arm, d.Image) && (turns[i] != d || slices.ContainsFunc(running, underway)) {
			return true
		}
	}
	return false
}
