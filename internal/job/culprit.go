package job

import (
	"fmt"
	"slices"
	"strings"
)

// consequences are the classes of failure that one member's fault causes on the others.
var consequences = []string{"collective-timeout", "collective-error", "engine-hang", "rdma-error", "request-errors"}

// unexplained are the classes that say only that something ended.
var unexplained = []string{"worker-died", "unknown", ""}

// Judge names the member at fault, once every member has ended or is lost. The hosts' clocks
// differ and reports arrive in any order, so it ranks the evidence by kind, and never by time.
func (g *Gang) Judge() Judgement {
	head := &g.Members[g.Head]
	evicted := g.which(func(m *GangMember) bool { return m.State == AttemptCancelled && m.Reason != "" })
	faulty := g.which(func(m *GangMember) bool { return m.Failure != nil && m.Failure.Blame == BlameNode })
	switch {
	case head.State == AttemptSucceeded:
		return g.pass(faulty)
	case len(faulty) > 0:
		return g.name(CauseNodeFault, faulty)
	case head.Unwanted:
		return g.acquit(CauseCancelled, nil, "its job no longer needs it")
	case len(evicted) > 0:
		stopped := &g.Members[evicted[0]]
		return g.acquit(CauseCancelled, nil, fmt.Sprintf("on %s, %s", stopped.Node, stopped.Reason))
	}
	for _, rule := range []func() *Judgement{g.configFault, g.specificError, g.goneMember, g.brokenLinks, g.loneExit, g.laggard} {
		if judgement := rule(); judgement != nil {
			return *judgement
		}
	}
	if g.all(func(m *GangMember) bool { return m.State != AttemptFailed }) {
		return g.acquit(CauseCancelled, nil, "a member was stopped on its host")
	}
	return g.divide(CauseUnknown, g.which(func(*GangMember) bool { return true }), g.tellingMember())
}

// configFault finds a role whose members all failed with one class that blames the config.
func (g *Gang) configFault() *Judgement {
	for _, first := range g.which(func(m *GangMember) bool { return m.Failure != nil && m.Failure.Blame == BlameConfig }) {
		role, failure := g.Members[first].Roles[0], g.Members[first].Failure
		alike := g.which(func(m *GangMember) bool { return m.Roles[0] == role })
		differs := func(i int) bool { return g.Members[i].Failure == nil || g.Members[i].Failure.Class != failure.Class }
		if len(alike) < 2 || slices.ContainsFunc(alike, differs) {
			continue
		}
		j := g.acquit(CauseConfig, nil, fmt.Sprintf("every %s member failed alike: %s", role, failure.Brief()))
		j.Lead = first
		j.Outcomes[first] = Outcome{State: AttemptFailed, Failure: failure}
		return &j
	}
	return nil
}

// specificError finds the errors that are not what another member's fault would cause.
func (g *Gang) specificError() *Judgement {
	return g.among(CauseError, g.which(func(m *GangMember) bool {
		return m.Failure != nil && !slices.Contains(consequences, m.Failure.Class) && !slices.Contains(unexplained, m.Failure.Class)
	}))
}

// goneMember finds the members that fell silent or gave their attempts back. As on a single node, that costs no try.
func (g *Gang) goneMember() *Judgement {
	gone := g.which(func(m *GangMember) bool {
		// A member that had yet to claim its attempt when the gang was stopped is withdrawn too, with a reason.
		return m.State == AttemptLost || m.State == AttemptWithdrawn && m.Reason == ""
	})
	if len(gone) == 0 {
		return nil
	}
	what := "fell silent"
	if g.Members[gone[0]].State == AttemptWithdrawn {
		what = "could not take its part"
	}
	j := g.acquit(CauseGone, gone, fmt.Sprintf("%s %s", g.describe(gone), what))
	return &j
}

// brokenLinks weighs the checks that come before the release. A link has two
// ends, so only a member that is at an end of more broken links than any other is named.
func (g *Gang) brokenLinks() *Judgement {
	broken := make([]int, len(g.Members))
	var links []string
	for i := range g.Members {
		for _, peer := range g.Members[i].Status.Unreachable {
			if peer >= 0 && peer < len(broken) && peer != i {
				broken[i]++
				broken[peer]++
				links = append(links, g.Members[i].Node+" could not reach "+g.Members[peer].Node)
			}
		}
	}
	if len(links) == 0 {
		return nil
	}
	var worst []int
	for i, count := range broken {
		if count == slices.Max(broken) {
			worst = append(worst, i)
		}
	}
	message := strings.Join(links[:min(len(links), 3)], ", ")
	if len(links) > 3 {
		message += fmt.Sprintf(", and %d more such checks failed", len(links)-3)
	}
	return g.withFailure(worst, inferred(StagePrepare, "peer-unreachable", message)).among(CauseUnreachable, worst)
}

// loneExit finds a member whose process ended for no reason that its log gives, while no other member's did.
func (g *Gang) loneExit() *Judgement {
	ended := g.which(func(m *GangMember) bool {
		// Before the release, members do not depend on each other. After it, a runner also fails if it waits in vain.
		byItself := g.ReleasedAt == nil || m.hasProcess(ProcessExited)
		return m.State == AttemptFailed && byItself && slices.Contains(unexplained, m.Failure.Class)
	})
	if len(ended) != 1 {
		return nil
	}
	return g.among(CauseExit, ended)
}

// laggard finds the one member that never came up, although another with its role did.
func (g *Gang) laggard() *Judgement {
	starting := g.which(func(m *GangMember) bool {
		likeIsReady := slices.ContainsFunc(g.Members, func(other GangMember) bool {
			return other.Roles[0] == m.Roles[0] && other.Status.Step == MemberReady
		})
		return m.Status.Step != MemberReady && m.hasWorkerStarting() && likeIsReady
	})
	if len(starting) != 1 {
		return nil
	}
	message := fmt.Sprintf("it never became ready, although another %s member did", g.Members[starting[0]].Roles[0])
	return g.withFailure(starting, inferred(StageServer, "never-ready", message)).among(CauseNeverReady, starting)
}

// hasWorkerStarting reports whether a process of the member was started, and never came up.
// A frontend that is waiting for another member's worker is not the member's own delay.
func (m *GangMember) hasWorkerStarting() bool {
	return slices.ContainsFunc(m.Status.Processes, func(p ProcessStatus) bool {
		return p.State == ProcessStarting && strings.HasPrefix(p.Name, string(m.Roles[0]))
	})
}

// inferred returns a failure that no log states.
func inferred(stage Stage, class, message string) *Failure {
	finding := Finding{Class: class, Blame: BlameAmbiguous, Action: Score, Evidence: message}
	return &Failure{Stage: stage, Message: message, Finding: finding}
}

// withFailure returns a copy of the gang in which some members have a failure.
func (g *Gang) withFailure(members []int, failure *Failure) *Gang {
	changed := *g
	changed.Members = slices.Clone(g.Members)
	for _, i := range members {
		changed.Members[i].Failure = failure
	}
	return &changed
}

// tellingMember returns the member whose failure says most: one that quotes a log line, if any does.
func (g *Gang) tellingMember() int {
	failed := g.which(func(m *GangMember) bool { return m.Failure != nil })
	quoting := slices.IndexFunc(failed, func(i int) bool { return g.Members[i].Failure.Line > 0 })
	return failed[max(quoting, 0)]
}
