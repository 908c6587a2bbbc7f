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

func (s score) failures() []*Attempt { return filter(s.streak, failed) }

// weight is a failure's likelihood ratio, in bits, when peers fail such work at this rate.
func weight(peerRate float64) float64 { return math.Log2((1 + peerRate) / (2 * peerRate)) }

// allWork is the scope of the score that counts every attempt, whatever its traits.
const allWork job.Trait = ""

// scopes are what a node has a score for: all work, and each trait.
var scopes = append(job.Traits{allWork}, job.AllTraits...)

// worstScore returns the highest of a node's scores, or a zero one if none reaches suspicion.
func (r *review) worstScore(n *node.Node) score {
	history := r.pool.History[n.Name]
	history = history[max(len(history)-Window, 0):]
	// Passes before the first failure change no score, and most nodes have too few failures for any to matter.
	first, failures := len(history), 0
	for i := range history {
		if !history[i].Passed {
			first = min(first, i)
			failures++
		}
	}
	var worst score
	if float64(failures)*r.maxWeight < r.SuspectAt {
		return worst
	}
	for _, scope := range scopes {
		if s := r.scoreFor(n, history[first:], scope); s.bits > worst.bits {
			worst = s
		}
	}
	return worst
}

// scoreFor returns one of a node's scores, or a zero one if it does not reach suspicion.
func (r *review) scoreFor(n *node.Node, history []Attempt, scope job.Trait) score {
	counts := func(a *Attempt) bool {
		return (scope == allWork || a.Traits.Has(scope)) && r.isScored(n, a)
	}
	// Peers can only lighten a failure, so most nodes need no comparison with them.
	upperBound, start := addUp(history, counts, func(a *Attempt) float64 { return a.part() * r.maxWeight })
	if upperBound < r.SuspectAt {
		return score{}
	}
	s := scoreOf(history[start:], counts, func(a *Attempt) float64 {
		if r.anotherMemberExplains(a) {
			return 0
		}
		return a.part() * weight(r.peerFailureRate(n, a))
	})
	// Parts of gangs' failures add to a node's own, and are not enough by themselves.
	if s.bits < r.SuspectAt || !slices.ContainsFunc(s.failures(), named) {
		return score{}
	}
	return s
}

// scoreOf is addUp with the attempts that the sum rests on.
func scoreOf(history []Attempt, counts func(*Attempt) bool, weigh func(*Attempt) float64) score {
	bits, start := addUp(history, counts, weigh)
	return score{bits: bits, streak: appendMatching(nil, history[start:], counts)}
}

// part is how much of a failure is held against the attempt's node.
func (a *Attempt) part() float64 {
	if a.Unnamed {
		return a.Share
	}
	return 1
}

// isScored reports whether an attempt bears on its node's scores.
func (r *review) isScored(n *node.Node, a *Attempt) bool {
	if a.Void || a.Started.Before(n.ScoredFrom) {
		return false
	}
	for i := range n.Cases {
		c := &n.Cases[i]
		if c.Cause != node.Operator && a.Traits.Has(c.Trait) {
			return false // the node is out for that trait already
		}
	}
	// What the log blames on the config is the config's, unless it passes elsewhere.
	return a.Action != job.Confirm || r.passedElsewhere(a)
}

// addUp goes through the attempts that count. A failure adds its weight, and a pass takes off one bit, down to zero.
// It returns the sum, and the index after the last attempt at which the sum was zero.
func addUp(history []Attempt, counts func(*Attempt) bool, weigh func(*Attempt) float64) (bits float64, start int) {
	for i := range history {
		a := &history[i]
		switch {
		case a.Passed && bits > 0 && counts(a):
			bits = max(bits-1, 0)
		case !a.Passed && counts(a):
			bits += weigh(a)
		}
		if bits == 0 {
			start = i + 1
		}
	}
	return bits, start
}

// confirmations counts the failed jobs in the streak that other nodes then passed.
func (r *review) confirmations(s score) int {
	return countJobs(filter(s.failures(), r.passedElsewhere))
}

// sharedTraits returns the traits common to the failures that tell against the node: those that most peers pass.
func (r *review) sharedTraits(n *node.Node, s score) job.Traits {
	shared := slices.Clone(job.AllTraits)
	for _, a := range s.failures() {
		if r.peerFailureRate(n, a) < 0.5 {
			shared = slices.DeleteFunc(shared, func(t job.Trait) bool { return !a.Traits.Has(t) })
		}
	}
	return shared
}
