package health

import (
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// A transfer has two ends, so a bad NIC shows only as timeouts on both, and the gang's verdict names
// nobody. What gives the host away is that it is in every gang that fails, while its peers pass
// without it. That makes it suspect for the gang's trait alone. It is quarantined only once it has also
// failed a job known to be good among sound peers, so parts of scores never take a node out by themselves.

const (
	// doubtLasts is how long a gang's failure keeps its hosts in doubt, if they pass nothing meanwhile.
	doubtLasts = 24 * time.Hour
	// gangsCompared is how many of a host's latest failed gangs are compared with other hosts'.
	// It stands out only if no other host was in all of them.
	gangsCompared = 3
)

// judgeAsMember weighs the failed gangs that a node was in, where no member was named.
func (r *review) judgeAsMember(n *node.Node) {
	if slices.ContainsFunc(n.Cases, coversWholeNode) {
		return
	}
	isSuspectAsMember := func(c node.Case) bool { return c.State == node.Suspect && c.Trait != allWork }
	if i := slices.IndexFunc(n.Cases, isSuspectAsMember); i >= 0 {
		r.testAsMember(n, &n.Cases[i])
		return
	}
	if len(r.failedGangs(n)) == 0 {
		return
	}
	trait, s := r.worstMemberScore(n)
	// One job that fails on every try may be a bad config.
	if s.bits < r.SuspectAsMemberAt || countJobs(s.failures()) < 2 || !r.standsOut(n, s) {
		return
	}
	if !r.hasRoomToExclude(n, node.Failures) {
		return
	}
	c := openCase(n, node.Case{Cause: node.Failures, Trait: trait, Shared: job.Traits{trait}})
	r.move(n, c, node.Suspect, s.streak, fmt.Sprintf("is suspect%s: %s", forTrait(trait), memberGrounds(s)))
	r.testAsMember(n, c)
}

// worstMemberScore returns the higher of a node's scores as a member, for the traits that it is not out for.
func (r *review) worstMemberScore(n *node.Node) (worstTrait job.Trait, worst score) {
	for _, trait := range job.GangTraits {
		if slices.ContainsFunc(n.Cases, func(c node.Case) bool { return c.Trait == trait && isAutomatic(c) }) {
			continue
		}
		if s := r.memberScore(n, trait); s.bits > worst.bits {
			worstTrait = trait
			worst = s
		}
	}
	return worstTrait, worst
}

// testAsMember settles a suspicion, by running a gang job that has passed on the node and on sound peers.
func (r *review) testAsMember(n *node.Node, c *node.Case) {
	s := r.memberScore(n, c.Trait)
	probes := filter(r.probesSince(n, c), func(a *Attempt) bool { return a.Traits.Has(c.Trait) })
	failedProbe := slices.ContainsFunc(probes, failed)
	switch {
	case s.bits < r.SuspectAsMemberAt:
		r.clearSuspicion(n, c, probes, "its latest gangs do not set it apart")
	case failedProbe && s.bits >= r.QuarantineAt && r.confirmations(s) >= r.Confirmations && r.fabricWorksSince(s):
		r.quarantine(n, c, s, memberGrounds(s)+", and it failed a job known to be good among sound peers")
	case r.now.Sub(c.Since) >= r.SuspectFor && !failedProbe, r.now.Sub(c.Since) >= 4*r.SuspectFor:
		r.letSuspicionLapse(n, c, s, r.now.Sub(c.Since))
	case !failedProbe || s.bits < r.QuarantineAt:
		r.probe(n, r.provenJobWith(n, c.Shared), job.Probe)
	}
}

// fabricWorksSince reports whether a gang has passed since a score's last failure.
// Until one has, an outage could explain the failures.
func (r *review) fabricWorksSince(s score) bool {
	failures := s.failures()
	latest := failures[len(failures)-1]
	return slices.ContainsFunc(r.peers().gangRuns, func(a *Attempt) bool {
		isLater := a.Started.After(latest.Started) && a.Ended.After(latest.Ended)
		return isLater && a.Passed && a.Traits.Overlaps(job.GangTraits)
	})
}

// memberScore is the score that a node would have if each failure of its gangs with a trait were its own.
func (r *review) memberScore(n *node.Node, trait job.Trait) score {
	history := r.pool.History[n.Name]
	inScope := func(a *Attempt) bool {
		isEvidence := a.Passed || a.Action != job.Confirm && (a.Share > 0 || !a.Unnamed)
		return a.Traits.Has(trait) && isEvidence && !a.Void && !a.Started.Before(n.ScoredFrom)
	}
	// Peers can only lighten a failure, so most nodes need no comparison with them.
	upperBound, start := addUp(history, inScope, func(*Attempt) float64 { return r.maxWeight })
	if upperBound < r.SuspectAsMemberAt {
		return score{}
	}
	counts := func(a *Attempt) bool { return inScope(a) && (a.Passed || !r.anotherMemberExplains(a)) }
	return scoreOf(history[start:], counts, func(a *Attempt) float64 { return weight(r.rateWithout(n, a, trait)) })
}

// rateWithout is how often the gangs that a node was not in fail work like a failure's.
// It is the worse of their rates for the same arm, and for working arms with the trait.
func (r *review) rateWithout(n *node.Node, failure *Attempt, trait job.Trait) float64 {
	own := map[job.GangID]bool{}
	for _, a := range r.attemptsOn(n, func(a *Attempt) bool { return a.Gang != 0 }) {
		own[a.Gang] = true
	}
	var sameArm, sameTrait tally
	for _, a := range r.peers().gangRuns {
		if own[a.Gang] || a.Void || !a.Traits.Has(trait) || r.someMemberExplains(a) {
			continue
		}
		if a.Arm == failure.Arm {
			sameArm.add(a)
		}
		if r.unprovenArm(a.Arm) == nil {
			sameTrait.add(a)
		}
	}
	return max(r.ChanceFailure, sameArm.rate(), sameTrait.rate())
}

// standsOut reports whether a node explains its gangs' failures better than any of its fellow members.
// While one of them was in all the same gangs, or has the higher score, the two cannot be told apart.
func (r *review) standsOut(n *node.Node, s score) bool {
	failures := s.failures()
	if !slices.ContainsFunc(failures, unnamed) {
		return false // the node's ordinary score deals with these
	}
	// It is the latest failures that count, since an earlier one may have been chance.
	failures = failures[max(len(failures)-gangsCompared, 0):]
	together := r.countMemberships(failures)
	for i := range r.Nodes {
		other := &r.Nodes[i]
		if other == n || together[other.Name] == 0 {
			continue
		}
		_, rival := r.worstMemberScore(other)
		inAll := together[other.Name] == len(failures)
		if rival.bits >= s.bits || rival.bits >= r.SuspectAsMemberAt && inAll {
			return false
		}
	}
	return true
}

func memberGrounds(s score) string {
	failures := s.failures()
	return fmt.Sprintf("%d of its last %d such gangs failed (%s), and no other member's record explains them",
		len(failures), len(s.streak), failures[len(failures)-1].Class)
}
