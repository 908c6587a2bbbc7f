package health

import (
	"fmt"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// coversWholeNode reports whether a case has found a node at fault for all its work.
func coversWholeNode(c node.Case) bool {
	return c.Trait == "" && (c.State == node.Quarantined || c.State == node.Probation)
}

// suspicionOf returns the case in which a node is suspect for all its work, or nil.
func suspicionOf(n *node.Node) *node.Case {
	for i := range n.Cases {
		if n.Cases[i].State == node.Suspect && n.Cases[i].Trait == allWork {
			return &n.Cases[i]
		}
	}
	return nil
}

// judgeScores moves a node between healthy, suspect and quarantined on its scores.
func (r *review) judgeScores(n *node.Node) {
	if slices.ContainsFunc(n.Cases, coversWholeNode) {
		return
	}
	s := r.worstScore(n)
	c := suspicionOf(n)
	if c == nil {
		c = r.suspect(n, s)
	}
	if c == nil {
		return
	}

	confirmed := r.confirmations(s) >= r.Confirmations
	probeJob := r.provenJobWith(n, r.sharedTraits(n, s))
	canProgress := confirmed && probeJob != nil
	switch {
	case s.bits < r.SuspectAt:
		r.closeCase(n, c, r.probesSince(n, c),
			"is no longer suspect: its latest attempts, and its peers', do not set it apart")
	case s.bits >= r.QuarantineAt && confirmed:
		r.quarantine(n, c, s)
	case r.now.Sub(c.Since) >= r.SuspectFor && !canProgress:
		n.ScoredFrom = r.now
		r.closeCase(n, c, s.streak,
			fmt.Sprintf("is no longer suspect: nothing confirmed its failures in %.0f hours", r.SuspectFor.Hours()))
	case s.bits < r.QuarantineAt:
		r.probe(n, probeJob, job.Probe)
	}
}

// suspect opens a case if the score calls for one and the cap allows it. Otherwise it returns nil.
func (r *review) suspect(n *node.Node, s score) *node.Case {
	if s.bits < r.SuspectAt {
		r.clearAlert(n, node.Failures)
		return nil
	}
	grounds := r.grounds(s)
	if !r.hasRoomToExclude(n, node.Failures) {
		r.alert(n, node.Failures, s.streak, grounds)
		return nil
	}
	r.clearAlert(n, n.AlertCause)
	c := openCase(n, node.Case{Cause: node.Failures, Shared: r.sharedTraits(n, s)})
	r.move(n, c, node.Suspect, s.streak, "is suspect: "+grounds)
	return c
}

// quarantine finds a suspect node at fault, which gives its failed jobs their tries back.
func (r *review) quarantine(n *node.Node, c *node.Case, s score) {
	failures := s.failures()
	c.Grounds = r.grounds(s)
	c.Shared = r.sharedTraits(n, s)
	c.Untested = c.Shared
	c.Failed = len(failures)
	c.Of = len(s.streak)
	c.Wait = r.FirstWait
	r.Blame = append(r.Blame, ids(failures)...)
	r.move(n, c, node.Quarantined, s.streak, "is quarantined: "+c.Grounds)
	r.narrow(n, c)
}

// grounds sets a node's streak beside what its peers did with the same arms.
func (r *review) grounds(s score) string {
	failures := s.failures()
	latest := failures[len(failures)-1]
	peerAttempts := r.attemptsInPool(func(a *Attempt) bool {
		sameArm := func(failure *Attempt) bool { return failure.Arm == a.Arm }
		return a.Node != latest.Node && a.tellsOfWork() && slices.ContainsFunc(failures, sameArm)
	})
	own := fmt.Sprintf("it failed %d of %d (%s)", len(failures), len(s.streak), latest.Class)
	if len(peerAttempts) == 0 {
		return own + ", and no other node has finished the same arms yet"
	}
	passes := filter(peerAttempts, passed)
	return fmt.Sprintf("%s, other nodes passed %d of %d of the same arms", own, len(passes), len(peerAttempts))
}

// judgeHardware acts on the kernel's report of a broken GPU, which needs no comparison with other nodes.
func (r *review) judgeHardware(n *node.Node) {
	faults := r.hardwareFaults(n)
	if len(faults) == 0 {
		r.clearAlert(n, node.Hardware)
		return
	}
	grounds := "its kernel's log shows a hardware fault, " + faults[0].Class
	if !r.hasRoomToExclude(n, node.Hardware) {
		r.alert(n, node.Hardware, faults, grounds)
		return
	}
	r.clearAlert(n, n.AlertCause)
	r.Blame = append(r.Blame, ids(faults)...)
	n.Cases = slices.DeleteFunc(n.Cases, func(c node.Case) bool { return c.Trait == "" && c.Cause != node.Operator })
	c := openCase(n, node.Case{Cause: node.Hardware, Failed: 1, Of: 1})
	r.move(n, c, node.Quarantined, faults, "is quarantined until an operator releases it: "+grounds)
}

// hardwareFaults returns those that no verdict has dealt with. A node that the cap
// has kept in service lives a fault down by passing a job.
func (r *review) hardwareFaults(n *node.Node) []*Attempt {
	var faults []*Attempt
	history := r.pool.History[n.Name]
	for i := range history {
		a := &history[i]
		switch {
		case a.Passed:
			faults = nil
		case a.Action == job.Quarantine && !a.Blamed:
			faults = append(faults, a)
		}
	}
	return faults
}
