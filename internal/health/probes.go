package health

import (
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

func canProbe(n *node.Node, d *job.Demand) bool {
	return d != nil && n.Suits(d) && n.Bar(d.Traits, job.Probe) == nil
}

// choose returns the proven job with most of the wanted traits that lacks one
// trait, or nil. With no trait to lack, it must have all that are wanted.
func (r *review) choose(n *node.Node, wanted job.Traits, lacking job.Trait) (best *job.Demand) {
	most := -1
	for _, d := range r.pool.Proven {
		have := 0
		for _, t := range wanted {
			if d.Traits.Has(t) {
				have++
			}
		}
		// A trait that the node is already out for would fail the probe for the old reason.
		tainted := slices.ContainsFunc(n.Cases, func(c node.Case) bool { return d.Traits.Has(c.Trait) && !wanted.Has(c.Trait) })
		if have > most && !d.Traits.Has(lacking) && (lacking != "" || have == len(wanted)) && !tainted && canProbe(n, d) {
			best, most = d, have
		}
	}
	return best
}

func (r *review) reference(n *node.Node) *job.Demand {
	if canProbe(n, r.pool.Reference) {
		return r.pool.Reference
	}
	return nil
}

func (r *review) probing(n *node.Node) bool {
	return slices.ContainsFunc(r.Probes, func(p Probe) bool { return p.Node == n.Name })
}

// probe asks for a job, if there is one, on the node, if it is free.
func (r *review) probe(n *node.Node, d *job.Demand, purpose job.Purpose) {
	if d != nil && n.Idle() && !r.probing(n) && r.withinBudget() {
		r.Probes = append(r.Probes, Probe{n.Name, d, purpose})
	}
}

func (r *review) withinBudget() bool {
	var spent time.Duration
	for _, a := range r.anywhere(func(a *Attempt) bool { return a.Purpose != job.Work && r.now.Sub(a.Ended) < 24*time.Hour }) {
		spent += a.Ended.Sub(a.Started)
	}
	return spent < r.ProbeBudget*time.Duration(r.size)
}
