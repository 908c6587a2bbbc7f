package health

import (
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// failedGangs returns a node's failures that named no member, since it last passed in a gang that
// could have shown the same fault. It leaves out the traits that the node is out for.
func (r *review) failedGangs(n *node.Node) []*Attempt {
	if !n.Facts.Fabric.Gangs {
		return nil
	}
	var failures []*Attempt
	var passedWith job.Traits
	history := r.pool.History[n.Name]
	for i := len(history) - 1; i >= 0 && r.now.Sub(history[i].Ended) < doubtLasts; i-- {
		a := &history[i]
		isUntested := func(t job.Trait) bool { return a.Traits.Has(t) && !passedWith.Has(t) }
		switch {
		case a.Gang == 0 || a.Started.Before(n.ScoredFrom):
		case a.Passed:
			passedWith = append(passedWith, a.Traits...)
		case a.Void || !a.Unnamed || a.Share == 0 || n.Bar(a.Traits, job.Work) != nil:
		case slices.ContainsFunc(job.GangTraits, isUntested):
			failures = append(failures, a)
		}
		if passedWith.Has(job.KVTransfer) { // most gangs have it, and it uses the whole fabric
			break
		}
	}
	return failures
}

// findSuspects returns the nodes with the longest run of failed gangs. A pool's hosts tend to stay together, since
// they fall idle together. The scheduler splits these up, so that each further gang halves them whichever way it goes.
func (r *review) findSuspects() []string {
	var suspects []string
	longest := 1
	for i := range r.Nodes {
		n := &r.Nodes[i]
		failures := min(len(r.failedGangs(n)), gangsCompared)
		if failures > longest {
			longest = failures
			suspects = nil
		}
		if failures == longest {
			suspects = append(suspects, n.Name)
		}
	}
	return suspects
}

func (r *review) groupUnnamed() map[job.GangID][]*Attempt {
	gangs := map[job.GangID][]*Attempt{}
	for _, a := range r.failures() {
		if a.Unnamed {
			gangs[a.Gang] = append(gangs[a.Gang], a)
		}
	}
	return gangs
}

// suspectsOf returns the attempts among which a failure is divided. That of a named node has only itself.
func (r *review) suspectsOf(failure *Attempt) []*Attempt {
	if !failure.Unnamed {
		return []*Attempt{failure}
	}
	return r.unnamedByGang()[failure.Gang]
}

// countMemberships returns, for each node, how many of the failures it is a suspect in.
func (r *review) countMemberships(failures []*Attempt) map[string]int {
	counts := map[string]int{}
	for _, failure := range failures {
		for _, suspect := range r.suspectsOf(failure) {
			counts[suspect.Node]++
		}
	}
	return counts
}

// countPlaces is countNodes for failures that may be those of gangs. If one host was in all
// of them, they count as that host. Otherwise each gang that named nobody counts as a node of its own.
func (r *review) countPlaces(failures []*Attempt) int {
	gangs := len(filter(failures, unnamed))
	if gangs == 0 {
		return countNodes(failures)
	}
	for _, count := range r.countMemberships(failures) {
		if count == len(failures) {
			return 1
		}
	}
	return gangs + countNodes(filter(failures, named))
}

// explains reports whether a verdict on an attempt's own node accounts for its failure.
func (r *review) explains(a *Attempt) bool {
	return a.Blamed || r.isUnderCase(a)
}

// isUnderCase reports whether a verdict keeps work like an attempt's off its node.
func (r *review) isUnderCase(a *Attempt) bool {
	covers := func(c node.Case) bool { return isAutomatic(c) && c.Covers(a.Traits) }
	return slices.ContainsFunc(r.nodesByName()[a.Node].Cases, covers)
}

func (r *review) someMemberExplains(a *Attempt) bool {
	return !a.Passed && slices.ContainsFunc(r.suspectsOf(a), r.explains)
}

func (r *review) anotherMemberExplains(a *Attempt) bool {
	explains := func(other *Attempt) bool { return other != a && r.explains(other) }
	return a.Unnamed && slices.ContainsFunc(r.suspectsOf(a), explains)
}

// withSoundPeers returns a multi-node job that avoids the nodes whose latest such gang failed.
// One of them may be the bad host, and would fail another node's probe.
func (r *review) withSoundPeers(d *job.Demand) *job.Demand {
	probe := *d
	probe.FailedOn = nil
	probe.Suspects = nil
	for i := range r.Nodes {
		n := &r.Nodes[i]
		for range r.failedGangs(n) {
			probe.FailedOn = append(probe.FailedOn, n.Name)
		}
	}
	return &probe
}
