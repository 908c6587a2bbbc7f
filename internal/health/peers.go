package health

import (
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

type tally struct{ failed, tried int }

func (t *tally) add(a *Attempt, n int) {
	if t.tried += n; !a.Passed {
		t.failed += n
	}
}

func (t *tally) rate() float64 { return float64(t.failed) / float64(t.tried+1) }

// peers sums a pool's attempts, so that weighing one failure need not go through them all.
type peers struct {
	// byJob has every attempt of the jobs that have failed.
	byJob    map[job.ID][]*Attempt
	byArm    map[string]*tally
	byTraits []tally // by traitSet
}

// traitSet numbers a set of traits.
func traitSet(traits job.Traits) (set int) {
	for _, t := range traits {
		set |= 1 << max(slices.Index(job.AllTraits, t), 0)
	}
	return set
}

// sums are made when first needed, and again after a node's standing has changed.
func (r *review) sums() *peers {
	if r.peers != nil {
		return r.peers
	}
	p := &peers{map[job.ID][]*Attempt{}, map[string]*tally{}, make([]tally, 1<<len(job.AllTraits))}
	for _, a := range r.anywhere(func(a *Attempt) bool { return !a.Passed }) {
		p.byJob[a.Job] = nil
	}
	for i := range r.Nodes {
		n := &r.Nodes[i]
		history := r.pool.History[n.Name]
		for j := range history {
			a := &history[j]
			if others, failed := p.byJob[a.Job]; failed {
				p.byJob[a.Job] = append(others, a)
			}
			arm := p.byArm[a.Arm]
			if arm == nil {
				arm = new(tally)
				p.byArm[a.Arm] = arm
			}
			r.count(n, a, 1, arm, &p.byTraits[traitSet(a.Traits)])
		}
	}
	r.peers = p
	return p
}

// count adds an attempt to the tallies of its arm and of its traits. The second
// is for what work like it does on a sound node, so it leaves out the doubtful.
func (r *review) count(n *node.Node, a *Attempt, sign int, arm, traits *tally) {
	if a.Void || a.Blamed {
		return
	}
	if arm.add(a, sign); n.Bar(a.Traits, job.Work) == nil && !r.unproven(a.Arm) {
		traits.add(a, sign)
	}
}

// peerFailureRate is how often other nodes fail such work: the worst of the
// same job, the same arm, and working arms with the same traits.
func (r *review) peerFailureRate(n *node.Node, of *Attempt) float64 {
	all := r.sums()
	sameJob, sameArm, sameTraits := tally{}, *all.byArm[of.Arm], all.byTraits[traitSet(of.Traits)]
	for _, a := range all.byJob[of.Job] {
		if a.Node != of.Node && !a.Void && !a.Blamed {
			sameJob.add(a, 1)
		}
	}
	own := r.pool.History[n.Name]
	for i := range own { // a node is not its own peer
		arm, traits := new(tally), new(tally)
		if own[i].Arm == of.Arm {
			arm = &sameArm
		}
		if slices.Equal(own[i].Traits, of.Traits) {
			traits = &sameTraits
		}
		r.count(n, &own[i], -1, arm, traits)
	}
	return max(r.ChanceFailure, sameJob.rate(), sameArm.rate(), sameTraits.rate())
}

func (r *review) unproven(arm string) bool {
	return slices.ContainsFunc(r.pool.Unproven, func(u Arm) bool { return u.ID == arm })
}

// passedElsewhere reports whether another node has since passed the same job.
func (r *review) passedElsewhere(failure *Attempt) bool {
	return slices.ContainsFunc(r.sums().byJob[failure.Job], func(a *Attempt) bool {
		return a.Passed && a.Node != failure.Node && !a.Ended.Before(failure.Ended)
	})
}
