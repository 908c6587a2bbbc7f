package health

import (
	"fmt"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

func wholeNodeVerdict(c node.Case) bool {
	return c.Trait == "" && (c.State == node.Quarantined || c.State == node.Probation)
}

func isSuspect(c node.Case) bool { return c.State == node.Suspect }

// judge moves a node between healthy, suspect and quarantined on its scores.
func (r *review) judge(n *node.Node) {
	if slices.ContainsFunc(n.Cases, wholeNodeVerdict) {
		return
	}
	s := r.worstScore(n)
	if !slices.ContainsFunc(n.Cases, isSuspect) {
		if s.bits < r.SuspectAt {
			r.clearAlert(n, node.Failures)
			return
		}
		if !r.mayExclude(n, node.Failures, s.streak, r.grounds(s)) {
			return
		}
		n.Cases = append(n.Cases, node.Case{Cause: node.Failures, Shared: r.sharedTraits(n, s)})
		r.move(n, &n.Cases[len(n.Cases)-1], node.Suspect, s.streak, "is suspect: "+r.grounds(s))
	}

	c := &n.Cases[slices.IndexFunc(n.Cases, isSuspect)]
	confirmed, probe := r.confirmations(s) >= r.Confirmations, r.choose(n, r.sharedTraits(n, s), "")
	switch {
	case s.bits < r.SuspectAt:
		r.dismiss(n, c, r.probesSince(n, c), "is no longer suspect: its latest attempts, and its peers', do not set it apart")
	case s.bits >= r.QuarantineAt && confirmed:
		c.Grounds, c.Shared, c.Wait = r.grounds(s), r.sharedTraits(n, s), r.FirstWait
		c.Untested, c.Failed, c.Of = c.Shared, len(s.failures()), len(s.streak)
		r.Blame = append(r.Blame, ids(s.failures())...)
		r.move(n, c, node.Quarantined, s.streak, "is quarantined: "+c.Grounds)
		r.narrow(n, c)
	case r.now.Sub(c.Since) >= r.SuspectFor && (!confirmed || probe == nil):
		n.ScoredFrom = r.now
		r.dismiss(n, c, s.streak, fmt.Sprintf("is no longer suspect: nothing confirmed its failures in %.0f hours", r.SuspectFor.Hours()))
	case s.bits < r.QuarantineAt:
		r.probe(n, probe, job.Probe)
	}
}

func (r *review) grounds(s score) string {
	failures := s.failures()
	peers := r.anywhere(func(a *Attempt) bool {
		return a.Node != failures[0].Node && !a.Void && !a.Blamed && slices.ContainsFunc(failures, func(f *Attempt) bool { return f.Arm == a.Arm })
	})
	own := fmt.Sprintf("it failed %d of %d (%s)", len(failures), len(s.streak), failures[len(failures)-1].Class)
	if peers == nil {
		return own + ", and no other node has finished the same arms yet"
	}
	return fmt.Sprintf("%s, other nodes passed %d of %d of the same arms", own, countPassed(peers), len(peers))
}

// condemnHardware acts on the classes that need no comparison.
func (r *review) condemnHardware(n *node.Node) {
	faults := r.on(n.Name, func(a *Attempt) bool { return a.Action == job.Quarantine && !a.Blamed })
	if faults == nil {
		return
	}
	r.Blame = append(r.Blame, ids(faults)...)
	n.Cases = slices.DeleteFunc(n.Cases, func(c node.Case) bool { return c.Trait == "" && c.Cause != node.Operator })
	n.Cases = append(n.Cases, node.Case{Cause: node.Hardware, Failed: 1, Of: 1})
	r.move(n, &n.Cases[len(n.Cases)-1], node.Quarantined, faults, "is quarantined until an operator releases it: its log shows a hardware fault, "+faults[0].Class)
}

// mayExclude applies the cap, which stops a mistake in inference from taking
// out a pool. Past it, the node only gets an alert.
func (r *review) mayExclude(n *node.Node, cause node.Cause, attempts []*Attempt, grounds string) bool {
	limit, out := r.size/3, 0
	if r.size == 2 {
		limit = 1
	}
	for i := range r.Nodes {
		inferred := func(c node.Case) bool { return c.Cause == node.Failures || c.Cause == node.Slowness }
		if other := &r.Nodes[i]; other != n && slices.ContainsFunc(other.Cases, inferred) {
			out++
		}
	}
	if out < limit {
		n.Alert, n.AlertCause = "", ""
		return true
	}
	if n.Alert == "" {
		why := fmt.Sprintf("stays in service only because %d of the pool's %d nodes are out already: %s", out, r.size, grounds)
		if r.size <= 1 {
			why = "keeps failing, but with no other node to compare with, whether it or the config is at fault is undetermined"
		}
		n.Alert, n.AlertCause = r.record(OfNode, n.Name, "alert", attempts, "%s %s.", n.Name, why), cause
		r.changed(n)
	}
	return false
}

func (r *review) clearAlert(n *node.Node, cause node.Cause) {
	if n.AlertCause == cause {
		n.Alert, n.AlertCause = "", ""
		r.changed(n)
	}
}

// move puts a case in a new state. The sentence goes on from the node's name.
func (r *review) move(n *node.Node, c *node.Case, to node.State, attempts []*Attempt, sentence string) {
	c.State, c.Since = to, r.now
	c.Evidence = r.record(OfNode, n.Name, string(to), attempts, "%s %s.", n.Name, sentence)
	r.changed(n)
}

// dismiss closes a case, after which c is no longer valid.
func (r *review) dismiss(n *node.Node, c *node.Case, attempts []*Attempt, sentence string) {
	r.move(n, c, node.Healthy, attempts, sentence)
	n.Cases = slices.DeleteFunc(n.Cases, func(c node.Case) bool { return c.State == node.Healthy })
	r.changed(n)
}
