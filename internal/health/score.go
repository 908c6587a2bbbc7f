package health

import (
	"math"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// A score is the evidence against a node on all its work, or on one trait's.
type score struct {
	bits float64
	// streak is the attempts since the score was last zero.
	streak []*Attempt
}

// weight is a failure's likelihood ratio, in bits, when peers fail at rate p.
func weight(p float64) float64 { return math.Log2((1 + p) / (2 * p)) }

// worstScore returns the highest of a node's scores, or a zero one if none
// can reach suspicion.
func (r *review) worstScore(n *node.Node) (worst score) {
	history := r.pool.History[n.Name]
	if !slices.ContainsFunc(history, func(a Attempt) bool { return !a.Passed }) {
		return worst
	}
	attempts := r.on(n.Name, func(a *Attempt) bool {
		narrowedOut := slices.ContainsFunc(n.Cases, func(c node.Case) bool { return c.Cause != node.Operator && a.Traits.Has(c.Trait) })
		return !a.Void && !narrowedOut && !a.Started.Before(n.ScoredFrom) &&
			(a.Action != job.Confirm || r.passedElsewhere(a)) // or else it is the config's
	})
	attempts = attempts[max(len(attempts)-Window, 0):]
	heaviest := weight(r.ChanceFailure)
	for _, trait := range slices.Insert(slices.Clone(job.AllTraits), 0, "") {
		// Peers can only lighten a failure, so most nodes need no comparison.
		if walk(attempts, trait, func(*Attempt) float64 { return heaviest }).bits < r.SuspectAt {
			continue
		}
		if s := walk(attempts, trait, func(a *Attempt) float64 { return weight(r.peerFailureRate(a)) }); s.bits > worst.bits {
			worst = s
		}
	}
	return worst
}

func walk(attempts []*Attempt, trait job.Trait, weigh func(*Attempt) float64) (s score) {
	for _, a := range attempts {
		switch {
		case trait != "" && !a.Traits.Has(trait):
			continue
		case a.Passed:
			s.bits--
		default:
			s.bits += weigh(a)
		}
		if s.bits <= 0 {
			s = score{streak: s.streak[:0]}
		} else {
			s.streak = append(s.streak, a)
		}
	}
	return s
}

// peerFailureRate is how often other nodes fail such work: the worst of the
// same job, the same arm, and working arms with the same traits.
func (r *review) peerFailureRate(of *Attempt) float64 {
	var failed, tried [3]float64
	for i := range r.Nodes {
		peer := &r.Nodes[i]
		if peer.Name == of.Node {
			continue
		}
		accused := peer.Bar(of.Traits, job.Work)
		history := r.pool.History[peer.Name]
		for j := range history {
			a := &history[j]
			if a.Void || a.Refunded {
				continue
			}
			alike := accused == nil && slices.Equal(a.Traits, of.Traits) && !r.unproven(a.Arm)
			for group, member := range [3]bool{a.Job == of.Job, a.Arm == of.Arm, alike} {
				if member {
					if tried[group]++; !a.Passed {
						failed[group]++
					}
				}
			}
		}
	}
	return max(r.ChanceFailure, failed[0]/(tried[0]+1), failed[1]/(tried[1]+1), failed[2]/(tried[2]+1))
}

func (r *review) unproven(arm string) bool {
	return slices.ContainsFunc(r.pool.Unproven, func(u Arm) bool { return u.ID == arm })
}

// passedElsewhere reports whether another node has since passed the same job.
func (r *review) passedElsewhere(failure *Attempt) bool {
	return r.anywhere(func(a *Attempt) bool {
		return a.Job == failure.Job && a.Passed && a.Node != failure.Node && !a.Ended.Before(failure.Ended)
	}) != nil
}

func (s score) failures() []*Attempt {
	return slices.DeleteFunc(slices.Clone(s.streak), func(a *Attempt) bool { return a.Passed })
}

// confirmations counts the failed jobs in the streak that other nodes then passed.
func (r *review) confirmations(s score) int {
	jobs := map[job.ID]bool{}
	for _, a := range s.failures() {
		if r.passedElsewhere(a) {
			jobs[a.Job] = true
		}
	}
	return len(jobs)
}

// sharedTraits returns the traits common to the failures that tell against the node.
func (r *review) sharedTraits(s score) job.Traits {
	shared := slices.Clone(job.AllTraits)
	for _, a := range s.failures() {
		if r.peerFailureRate(a) < 0.5 {
			shared = slices.DeleteFunc(shared, func(t job.Trait) bool { return !a.Traits.Has(t) })
		}
	}
	return shared
}
