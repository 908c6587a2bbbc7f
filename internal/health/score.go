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
		bits, start := walk(history[from:], counts, func(a *Attempt) float64 { return weight(r.peerFailureRate(n, a)) })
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
func (r *review) sharedTraits(n *node.Node, s score) job.Traits {
	shared := slices.Clone(job.AllTraits)
	for _, a := range s.failures() {
		if r.peerFailureRate(n, a) < 0.5 {
			shared = slices.DeleteFunc(shared, func(t job.Trait) bool { return !a.Traits.Has(t) })
		}
	}
	return shared
}
