package health

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// pursueCases takes quarantines on through narrowing and probation.
func (r *review) pursueCases(n *node.Node) {
	for i := len(n.Cases) - 1; i >= 0; i-- { // backwards, since a case may be closed
		c := &n.Cases[i]
		if c.State == node.Quarantined {
			r.narrow(n, c)
		}
		if c.State == node.Quarantined && c.Cause != node.Hardware && n.Running == nil && !r.probing(n) &&
			r.now.Sub(c.Since) >= c.Wait && r.trial(n, c) != nil {
			r.move(n, c, node.Probation, nil, fmt.Sprintf("is on probation%s after %.0f hours in quarantine, where %s", forTrait(c), r.now.Sub(c.Since).Hours(), c.Grounds))
		}
		if c.State == node.Probation {
			r.probation(n, c)
		}
	}
}

func forTrait(c *node.Case) string {
	if c.Trait == "" {
		return ""
	}
	return fmt.Sprintf(" for %s jobs", c.Trait)
}

// probesSince returns what the node has run as tests since the case last moved.
func (r *review) probesSince(n *node.Node, c *node.Case) []*Attempt {
	return r.on(n.Name, func(a *Attempt) bool { return a.Purpose != job.Work && !a.Void && !a.Started.Before(c.Since) })
}

// narrow looks for a trait that the fault depends on, by running controls
// that lack one. A node that passes keeps all its other work.
func (r *review) narrow(n *node.Node, c *node.Case) {
	if len(c.Untested) == 0 {
		return
	}
	untested := c.Untested
	for _, control := range r.probesSince(n, c) {
		lacked := func(t job.Trait) bool { return !control.Traits.Has(t) }
		if i := slices.IndexFunc(untested, lacked); i >= 0 && control.Passed {
			c.Trait, c.Untested, n.ScoredFrom = untested[i], nil, r.now
			r.move(n, c, node.Quarantined, []*Attempt{control}, fmt.Sprintf("is quarantined%s: %s, and it passed a control without %s", forTrait(c), c.Grounds, c.Trait))
			return
		}
		untested = slices.DeleteFunc(slices.Clone(untested), lacked)
	}
	if len(untested) < len(c.Untested) {
		c.Untested = untested
		r.changed(n)
	}
	for _, trait := range untested {
		r.probe(n, r.choose(n, c.Shared, trait), job.Probe)
	}
}

// trial returns the job to try a node on probation with, or nil.
func (r *review) trial(n *node.Node, c *node.Case) *job.Demand {
	if c.Cause == node.Slowness {
		return r.reference(n)
	}
	if d := r.choose(n, c.Shared, ""); d != nil && c.Covers(d.Traits) {
		return d
	}
	return nil
}

func (r *review) probation(n *node.Node, c *node.Case) {
	probes := slices.DeleteFunc(r.probesSince(n, c), func(a *Attempt) bool { return !c.Covers(a.Traits) })
	needed, purpose, bad := r.passesNeeded(c), job.Probe, func(a *Attempt) bool { return !a.Passed }
	if c.Cause == node.Slowness {
		needed, purpose, bad = 1, job.Reference, func(a *Attempt) bool { return !a.Passed || r.slow(a) }
	}
	switch i := slices.IndexFunc(probes, bad); {
	case i >= 0:
		c.Failed, c.Of, c.Wait = c.Failed+1, c.Of+i+1, min(max(2*c.Wait, r.FirstWait), r.MaxWait)
		r.move(n, c, node.Quarantined, probes[:i+1], fmt.Sprintf("is quarantined%s again: probe %d of its probation failed (%s)", forTrait(c), i+1, cmp.Or(probes[i].Class, "too slow")))
	case len(probes) >= needed:
		n.ScoredFrom = r.now
		r.dismiss(n, c, probes, fmt.Sprintf("is readmitted%s: it passed %d of %d probes", forTrait(c), len(probes), len(probes)))
	default:
		r.probe(n, r.trial(n, c), purpose)
	}
}

// passesNeeded is the clean run that a node failing at its old rate would
// seldom manage. An intermittent fault needs a longer one.
func (r *review) passesNeeded(c *node.Case) int {
	rate := float64(c.Failed+1) / float64(c.Of+2)
	return min(max(int(math.Ceil(math.Log(r.WrongReadmission)/math.Log(1-rate))), 3), 10)
}
