package health

import (
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

type tally struct{ failed, tried int }

func (t *tally) add(a *Attempt) {
	t.tried++
	if !a.Passed {
		t.failed++
	}
}

func (t tally) minus(other tally) tally {
	return tally{failed: t.failed - other.failed, tried: t.tried - other.tried}
}

// rate is the share that failed, as if one more had passed, so that a few failures are never certainty.
func (t tally) rate() float64 { return float64(t.failed) / float64(t.tried+1) }

// peers sums a pool's attempts, so that weighing one failure need not go through them all.
type peers struct {
	// byJob has every attempt of the jobs that have failed.
	byJob map[job.ID][]*Attempt
	// byError has the failures that have a fingerprint.
	byError map[imageError][]*Attempt
	// byArm has the arms that have failed.
	byArm    map[string]*tally
	byTraits []tally // indexed by traitSet
	// gangRuns has one attempt for each load of each gang.
	gangRuns []*Attempt
}

// An imageError is one error, by its fingerprint, under one image.
type imageError struct{ image, fingerprint string }

// traitSet numbers a set of traits, with one bit for each.
func traitSet(traits job.Traits) int {
	set := 0
	for _, trait := range traits {
		bit := max(slices.Index(job.AllTraits, trait), 0)
		set |= 1 << bit
	}
	return set
}

func (r *review) peers() *peers {
	if r.cachedPeers == nil {
		r.cachedPeers = r.sumPeers()
	}
	return r.cachedPeers
}

func (r *review) sumPeers() *peers {
	p := &peers{
		byJob:    map[job.ID][]*Attempt{},
		byError:  map[imageError][]*Attempt{},
		byArm:    map[string]*tally{},
		byTraits: make([]tally, 1<<len(job.AllTraits)),
	}
	for _, a := range r.failures() {
		p.byJob[a.Job] = nil
		if p.byArm[a.Arm] == nil {
			p.byArm[a.Arm] = new(tally)
		}
		if a.Fingerprint != "" && a.isEvidenceOnWork() {
			key := imageError{a.Image, a.Fingerprint}
			p.byError[key] = append(p.byError[key], a)
		}
	}
	for i := range r.Nodes {
		n := &r.Nodes[i]
		history := r.pool.History[n.Name]
		for j := range history {
			r.addPeerAttempt(p, n, &history[j])
		}
	}
	return p
}

func (r *review) addPeerAttempt(p *peers, n *node.Node, a *Attempt) {
	if others, hasFailed := p.byJob[a.Job]; hasFailed {
		p.byJob[a.Job] = append(others, a)
	}
	if a.Gang != 0 && !a.Secondary {
		p.gangRuns = append(p.gangRuns, a)
	}
	if arm := p.byArm[a.Arm]; arm != nil && a.isEvidenceOnWork() {
		arm.add(a)
	}
	if r.isEvidenceOnTraits(n, a) {
		p.byTraits[traitSet(a.Traits)].add(a)
	}
}

// isEvidenceOnTraits reports whether an attempt shows how sound work with its traits does on a sound node.
func (r *review) isEvidenceOnTraits(n *node.Node, a *Attempt) bool {
	return a.isEvidenceOnWork() && n.Bar(a.Traits, job.Work) == nil && r.unprovenArm(a.Arm) == nil
}

// peerFailureRate is how often other nodes fail work like a failure's. It is the worst of their rates
// for the same job, the same arm, working arms with the same traits, and the same error under a doubtful image.
func (r *review) peerFailureRate(n *node.Node, failure *Attempt) float64 {
	all := r.peers()
	var sameJob tally
	for _, a := range all.byJob[failure.Job] {
		if a.Node != failure.Node && a.isEvidenceOnWork() {
			sameJob.add(a)
		}
	}

	// A node is not its own peer, so its share comes off the pool's sums.
	var ownArm, ownTraits tally
	history := r.pool.History[n.Name]
	for i := range history {
		a := &history[i]
		if a.Arm == failure.Arm && a.isEvidenceOnWork() {
			ownArm.add(a)
		}
		if slices.Equal(a.Traits, failure.Traits) && r.isEvidenceOnTraits(n, a) {
			ownTraits.add(a)
		}
	}
	sameArm := all.byArm[failure.Arm].minus(ownArm)
	sameTraits := all.byTraits[traitSet(failure.Traits)].minus(ownTraits)
	return max(r.ChanceFailure, sameJob.rate(), sameArm.rate(), sameTraits.rate(), r.sameErrorRate(failure))
}

// sameErrorRate takes one error on several nodes, under an image that has never passed, for the image's fault,
// even if each node had a different arm. Under an image that works, bad nodes can share an error too.
func (r *review) sameErrorRate(failure *Attempt) float64 {
	arm := r.unprovenArm(failure.Arm)
	if arm == nil || arm.ImagePassed {
		return 0
	}
	nodes := countNodes(r.peers().byError[imageError{failure.Image, failure.Fingerprint}])
	if nodes < severalNodes {
		return 0
	}
	others := nodes - 1
	return tally{failed: others, tried: others}.rate()
}

// unprovenArm returns an arm that has never passed, or nil if it has.
func (r *review) unprovenArm(id string) *Arm {
	for i := range r.pool.Unproven {
		if r.pool.Unproven[i].ID == id {
			return &r.pool.Unproven[i]
		}
	}
	return nil
}

// passedElsewhere reports whether the same job has since passed without the failure's node.
func (r *review) passedElsewhere(failure *Attempt) bool {
	runs := r.peers().byJob[failure.Job]
	return slices.ContainsFunc(runs, func(a *Attempt) bool {
		if !a.Passed || a.Node == failure.Node || a.Ended.Before(failure.Ended) {
			return false
		}
		isFellowMember := func(own *Attempt) bool { return own.Gang == a.Gang && own.Node == failure.Node }
		return a.Gang == 0 || !slices.ContainsFunc(runs, isFellowMember)
	})
}
