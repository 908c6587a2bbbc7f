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

// After returns the verdict as it stands once some assignments have started, so that more can be made.
func After(v *health.Verdict, assignments []Assignment) *health.Verdict {
	after := *v
	after.Probes = nil
	after.Nodes = slices.Clone(v.Nodes)
	started := map[string]*node.Running{}
	for _, a := range assignments {
		started[a.Node] = &node.Running{Job: a.Job.Job, Arm: a.Job.Arm, Image: a.Job.Image, Purpose: a.Purpose}
	}
	for i := range after.Nodes {
		if running := started[after.Nodes[i].Name]; running != nil {
			after.Nodes[i].Running = running
		}
	}
	return &after
}

func eligible(n *node.Node, d *job.Demand) bool {
	return n.Available() && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil
}

// pilotWait is how long a retry waits for Slurm to lend another host. The others may all be drained.
const pilotWait = 30 * time.Minute

// failuresOn counts how often a job has failed on a node.
func failuresOn(name string, d *job.Demand) int {
	count := 0
	for _, failed := range d.FailedOn {
		if failed == name {
			count++
		}
	}
	return count
}

// fewestFailures returns how often a job has failed on the node where it has
// failed least, of those that could run it now or once they are idle. A retry
// waits for such a node, since trying the same one again would prove nothing.
func fewestFailures(d *job.Demand, v *health.Verdict) int {
	fewest := len(d.FailedOn)
	for i := 0; i < len(v.Nodes) && fewest > 0; i++ {
		n := &v.Nodes[i]
		reachable := n.Available() || n.Away() && v.At.Sub(d.FailedAt) < pilotWait
		if reachable && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil {
			fewest = min(fewest, failuresOn(n.Name, d))
		}
	}
	return fewest
}

// place picks an idle node, or nil. It prefers one that has the weights, which
// can be 1.5 TB, and then one that has the image.
func place(d *job.Demand, idle []*node.Node, v *health.Verdict) (best *node.Node) {
	fewest := fewestFailures(d, v)
	most := -1
	model, image := job.RepoInput("model", d.Model), sync.OnceValue(func() job.Input { return job.ImageInput(d.Image) })
	for _, n := range idle {
		if !eligible(n, d) || failuresOn(n.Name, d) > fewest {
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
