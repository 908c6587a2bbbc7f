package health

import (
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// OutageState is how far a doubt about a whole pool has got.
type OutageState string

// Both states stop dispatch. The empty state is normal.
const (
	Paused   OutageState = "paused"   // a job known to be good is being tried
	Incident OutageState = "incident" // it failed too
)

// An Outage is a fault that all nodes share, such as storage or a registry.
type Outage struct {
	State OutageState `json:"state,omitempty"`
	// Since is when the pause began or, in the normal state, ended.
	Since    time.Time `json:"since,omitzero"`
	Evidence string    `json:"evidence,omitempty"`
}

func (r *review) watchForOutage() {
	if r.Outage.State == "" {
		failures := r.latestFailures()
		if len(failures) < max(minPool, (r.size+2)/3) || r.witness(nil) == nil {
			return
		}
		r.Outage = Outage{Paused, r.now, r.record(OfPool, r.pool.Name, string(Paused), failures,
			"%s is paused to try a job known to be good: %d of its %d nodes failed their latest attempt.", r.pool.Name, len(failures), r.size)}
	}
	tests := r.anywhere(func(a *Attempt) bool { return a.Purpose == job.Reference && !a.Started.Before(r.Outage.Since) })
	if r.Outage.State == Paused && countPassed(tests) == 0 && len(nodesOf(tests)) >= 2 {
		r.Outage.State, r.Outage.Evidence = Incident, r.record(OfPool, r.pool.Name, string(Incident), tests,
			"%s has an incident: a job known to be good failed on %d nodes, so recent failures count against no node and no job.", r.pool.Name, len(nodesOf(tests)))
	}
	if r.Outage.State == Incident {
		from := r.Outage.Since.Add(-r.VoidBefore)
		r.Void = ids(r.anywhere(func(a *Attempt) bool { return !a.Passed && !a.Void && !a.Ended.Before(from) }))
		r.Holds = slices.DeleteFunc(slices.Clone(r.Holds), func(h Hold) bool { return !h.Since.Before(from) })
	}
	switch {
	case len(r.Void) > 0 && countPassed(tests) > 0:
		// Resume on the next review, once the void attempts are out of the scores.
	case countPassed(tests) > 0:
		r.Outage = Outage{Since: r.now}
		r.record(OfPool, r.pool.Name, "resumed", tests, "%s is running again: a job known to be good has passed.", r.pool.Name)
	default:
		r.test(tests)
	}
}

// latestFailures returns the recent failures that nodes have not since made good.
func (r *review) latestFailures() (failures []*Attempt) {
	for i := range r.Nodes {
		if a := r.latest(&r.Nodes[i]); a != nil && !a.Passed && !a.Void && !a.Refunded && a.Action != job.Confirm &&
			a.Ended.After(r.Outage.Since) && r.now.Sub(a.Ended) <= r.OutageWindow && !slices.ContainsFunc(r.Nodes[i].Cases, wholeNodeVerdict) {
			failures = append(failures, a)
		}
	}
	return failures
}

func (r *review) latest(n *node.Node) *Attempt {
	if history := r.pool.History[n.Name]; len(history) > 0 {
		return &history[len(history)-1]
	}
	return nil
}

// goodJob returns a job that should pass on the node if the pool is sound, or nil.
func (r *review) goodJob(n *node.Node) *job.Demand {
	for _, d := range slices.Insert(slices.Clone(r.pool.Proven), 0, r.pool.Reference) {
		if canProbe(n, d) && !slices.ContainsFunc(n.Cases, func(c node.Case) bool { return c.State != node.Suspect && c.Covers(d.Traits) }) {
			return d
		}
	}
	return nil
}

// witness picks the node to try the good job on. One that has not just failed
// is worth waiting for: two bad nodes would otherwise pass for an outage, which
// would void the very evidence against them.
func (r *review) witness(tests []*Attempt) *node.Node {
	doubt := func(n *node.Node) (rank int) {
		for _, test := range tests {
			if test.Node == n.Name {
				rank += 8
			}
		}
		if a := r.latest(n); a != nil && !a.Passed && !a.Void {
			rank += 4
		}
		if len(n.Cases) > 0 {
			rank += 2
		}
		if !n.Idle() {
			rank++
		}
		return rank
	}
	var best *node.Node
	for i := range r.Nodes {
		if n := &r.Nodes[i]; n.Available() && r.goodJob(n) != nil && (best == nil || doubt(n) < doubt(best)) {
			best = n
		}
	}
	return best
}

// test keeps one run of the good job going. It ignores the budget, since
// nothing else can end the pause.
func (r *review) test(tests []*Attempt) {
	n := r.witness(tests)
	underway := slices.ContainsFunc(r.Nodes, func(n node.Node) bool { return n.Online && n.Running != nil && n.Running.Purpose == job.Reference })
	if n == nil || !n.Idle() || underway {
		return
	}
	if r.Outage.State == Incident || slices.Contains(nodesOf(tests), n.Name) {
		if slices.ContainsFunc(tests, func(a *Attempt) bool { return r.now.Sub(a.Ended) < r.IncidentRetry }) {
			return
		}
	}
	r.Probes = append(r.Probes, Probe{n.Name, r.goodJob(n), job.Reference})
}
