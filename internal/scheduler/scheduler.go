// Package scheduler decides which job runs on which node. It is a function of
// a snapshot, and the same one runs in production and in virtual time.
package scheduler

import (
	"slices"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// LargePool is the number of nodes above which a pool is large: some job in it ends nearly all the time.
const LargePool = 100

// An Assignment is a job to start on an idle node, or on several.
type Assignment struct {
	// Node is the one that runs the load.
	Node string
	// Gang has the hosts of a multi-node job, in order. Node is one of them.
	Gang    []string
	Job     *job.Demand
	Purpose job.Purpose
	// Server is the job's own, if the attempt is to run the loads of the other jobs that share it.
	Server string
	// Due is when the attempt is expected to free its nodes.
	Due time.Time
}

// Nodes returns all the nodes that the assignment takes.
func (a *Assignment) Nodes() []string {
	if a.Gang != nil {
		return a.Gang
	}
	return []string{a.Node}
}

func (a *Assignment) running() *node.Running {
	d := a.Job
	return &node.Running{
		Job: d.Job, Arm: d.Arm, Image: d.Image, Endpoint: d.Needs.Endpoint,
		Purpose: a.Purpose, Server: a.Server, Due: a.Due,
	}
}

// starts reports whether one of the assignments is a job's.
func starts(assignments []Assignment, d *job.Demand) bool {
	return slices.ContainsFunc(assignments, func(a Assignment) bool { return a.Job == d })
}

// A Schedule is what to do with a pool's idle nodes.
type Schedule struct {
	Assignments []Assignment
	// Reserved are the nodes that stay idle for the first gang that has to wait.
	Reserved []string
}

// A pass is one walk through the queue.
type pass struct {
	*health.Verdict
	assignments []Assignment
	// idle are the vacant nodes, apart from those of the reservation.
	idle []*node.Node
	// started has the attempts of this pass, by node.
	started     map[string]*node.Running
	reservation *reservation
	// queue has the jobs that need nodes of their own, in order.
	queue []*job.Demand
}

// Assign is Plan for a caller that needs only the assignments.
func Assign(v *health.Verdict, queue []*job.Demand) []Assignment { return Plan(v, queue).Assignments }

// Plan places the verdict's probes, and then jobs from the queue in order.
// A job holds its whole node, since a neighbour would disturb the measurement.
func Plan(v *health.Verdict, queue []*job.Demand) Schedule {
	p := &pass{Verdict: v, started: map[string]*node.Running{}}
	for i := range v.Nodes {
		if n := &v.Nodes[i]; n.Vacant() {
			p.idle = append(p.idle, n)
		}
	}
	p.placeProbes()
	if !v.Outage.Stops(nil) {
		p.placeJobs(queue)
	}
	schedule := Schedule{Assignments: p.assignments}
	if p.reservation != nil {
		schedule.Reserved = append(names(p.reservation.nodes), p.reservation.tested...)
	}
	return schedule
}

// placeProbes starts with those of one node, whose nodes a gang must not take as peers.
func (p *pass) placeProbes() {
	for _, probe := range p.Probes {
		if probe.Job.Needs.Gang == nil {
			p.assign(Assignment{Node: probe.Node, Job: probe.Job, Purpose: probe.Purpose})
		}
	}
	for _, probe := range p.Probes {
		if probe.Job.Needs.Gang != nil {
			p.placeGang(gangToProbe(probe))
		}
	}
}

func (p *pass) placeJobs(queue []*job.Demand) {
	if !p.hasNodesLeft() {
		return
	}
	p.queue = p.firstOfEachServer(queue)
	turns := nextUnderHolds(p.Holds, p.queue)
	for _, d := range p.queue {
		switch {
		case !p.hasNodesLeft():
			return
		case p.Outage.Stops(d.Traits), p.heldBack(d, turns), p.awaitsItsEndpoint(d):
		case d.Needs.Gang != nil:
			p.placeGang(gangToRun(d))
		default:
			p.placeSingle(d)
		}
	}
}

// hasNodesLeft reports whether any idle node could still be given or lent to a job.
func (p *pass) hasNodesLeft() bool {
	return len(p.idle) > 0 || p.reservation != nil && len(p.reservation.nodes) > 0
}

func (p *pass) assign(a Assignment) {
	a.Due = p.At.Add(a.Job.Duration())
	p.assignments = append(p.assignments, a)
	for _, name := range a.Nodes() {
		p.started[name] = a.running()
	}
	taken := func(n *node.Node) bool { return p.started[n.Name] != nil }
	p.idle = slices.DeleteFunc(p.idle, taken)
	if p.reservation != nil {
		p.reservation.nodes = slices.DeleteFunc(p.reservation.nodes, taken)
	}
}

// runningOn returns the attempt that holds a node, counting those of this pass, or nil.
func (p *pass) runningOn(n *node.Node) *node.Running {
	if n.Running != nil {
		return n.Running
	}
	return p.started[n.Name]
}

// After returns the verdict as it stands once a schedule is carried out, so that more can be assigned.
func After(v *health.Verdict, schedule Schedule) *health.Verdict {
	after := *v
	after.Probes = nil
	after.Nodes = slices.Clone(v.Nodes)
	taken := map[string]*node.Running{}
	for _, name := range schedule.Reserved {
		taken[name] = &node.Running{Due: v.At}
	}
	for _, a := range schedule.Assignments {
		for _, name := range a.Nodes() {
			taken[name] = a.running()
		}
	}
	for i := range after.Nodes {
		if running := taken[after.Nodes[i].Name]; running != nil {
			after.Nodes[i].Running = running
		}
	}
	return &after
}

// eligible reports whether a node could run a job, now or when it is next idle.
func eligible(n *node.Node, d *job.Demand) bool { return n.AvailableFor(d) && accepts(n, d) }

// accepts reports whether a job suits a node and no case keeps it off, whether or not the node is there.
// A barred node stays idle and is asked about every job of the queue, so the cheaper test comes first.
func accepts(n *node.Node, d *job.Demand) bool {
	return n.Bar(d.Traits, d.Purpose) == nil && n.Suits(d)
}

func names(nodes []*node.Node) []string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return list
}
