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
	history = history[max(len(history)-Window, 0):]
	heaviest := weight(r.ChanceFailure)
	for _, trait := range scopes {
		counts := func(a *Attempt) bool { return (trait == "" || a.Traits.Has(trait)) && r.scored(n, a) }
		// Peers can only lighten a failure, so most nodes need no comparison.
		bound, from := walk(history, counts, func(*Attempt) float64 { return heaviest })
		if bound < r.SuspectAt {
			continue
		}
		bits, start := walk(history[from:], counts, func(a *Attempt) float64 { return weight(r.peerFailureRate(a)) })
		if bits < r.SuspectAt || bits <= worst.bits {
			continue
		}
		worst = score{bits: bits}
		for i := from + start; i < len(history); i++ {
			if counts(&history[i]) {
				worst.streak = append(worst.streak, &history[i])
			}
		}
	}
	return worst
}

// scopes are what a node has a score for: all work, and each trait.
var scopes = append(job.Traits{""}, job.AllTraits...)

// scored reports whether an attempt bears on its node's scores.
func (r *review) scored(n *node.Node, a *Attempt) bool {
	for i := range n.Cases {
		if c := &n.Cases[i]; c.Cause != node.Operator && a.Traits.Has(c.Trait) {
			return false // the node is out for that trait already
		}
	}
	// What the log blames on the config is the config's, unless it passes elsewhere.
	return !a.Void && !a.Started.Before(n.ScoredFrom) && (a.Action != job.Confirm || r.passedElsewhere(a))
}

// walk adds up the attempts that count, never going below zero, and returns
// the index after the last time that it was zero.
func walk(history []Attempt, counts func(*Attempt) bool, weigh func(*Attempt) float64) (bits float64, start int) {
	for i := range history {
		switch a := &history[i]; {
		case a.Passed && bits == 0, !counts(a):
		case a.Passed:
			bits = max(bits-1, 0)
		default:
			bits += weigh(a)
		}
		if bits == 0 {
			start = i + 1
		}
	}
	return bits, start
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
