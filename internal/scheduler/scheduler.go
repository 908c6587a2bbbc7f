// Package scheduler decides which job runs on which node. It is a function of
// a snapshot, and the same one runs in production and in virtual time.
package scheduler

import (
	"path"
	"slices"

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
		case n.Running != nil && n.Online:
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
		if n := place(d, idle, v.Nodes); n != nil && !heldBack(d, v.Holds, turns, running) {
			assign(n.Name, d, d.Purpose)
		}
	}
	return assignments
}

func eligible(n *node.Node, d *job.Demand) bool {
	return n.Available() && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil
}

// place picks an idle node, or nil. A retry waits for a node where the job has
// not failed, if there is one: trying the same node again would prove nothing.
func place(d *job.Demand, idle []*node.Node, all []node.Node) (best *node.Node) {
	fresh := func(n *node.Node) bool { return !slices.Contains(d.FailedOn, n.Name) }
	choosy := false
	for i := 0; i < len(all) && !choosy && len(d.FailedOn) > 0; i++ {
		choosy = eligible(&all[i], d) && fresh(&all[i])
	}
	for _, n := range idle {
		if !eligible(n, d) || choosy && !fresh(n) {
			continue
		}
		if slices.Contains(n.Facts.Models, path.Base(d.Model)) {
			return n // a checkpoint can be 1.5 TB
		}
		if best == nil {
			best = n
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
