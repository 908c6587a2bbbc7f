package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A GangCause is why a gang ended.
type GangCause string

// The causes. Those of failures are in the order in which Judge looks for them.
const (
	CausePassed    GangCause = "passed"
	CauseCancelled GangCause = "cancelled"

	CauseNodeFault   GangCause = "node-fault"   // a member's own host shows a fault
	CauseConfig      GangCause = "config"       // every member of a role failed alike
	CauseError       GangCause = "member-error" // a specific error, where the others have at most its consequences
	CauseGone        GangCause = "member-gone"  // a member fell silent, or never started
	CauseUnreachable GangCause = "unreachable"  // members could not reach each other before the release
	CauseExit        GangCause = "member-exit"  // a process ended without saying why
	CauseNeverReady  GangCause = "never-ready"  // a member did not come up, and its like did
	CauseUnknown     GangCause = "unknown"      // there are only timeouts and closed connections
)

// A GangVerdict says why a gang ended, and who is at fault.
type GangVerdict struct {
	Cause    GangCause `json:"cause" enum:"passed,cancelled,node-fault,config,member-error,member-gone,unreachable,member-exit,never-ready,unknown" doc:"Why the gang ended"`
	AtFault  []int     `json:"at_fault,omitempty" doc:"The members that the evidence names"`
	Evidence string    `json:"evidence" doc:"What shows that, in words"`
}

// A Judgement is a verdict, with what it makes of each member's attempt.
type Judgement struct {
	GangVerdict
	Outcomes []Outcome
	// Lead is the member whose attempt stands for the gang among the job's tries.
	Lead int
}

// An Outcome is the final word on a member's attempt.
type Outcome struct {
	State   AttemptState
	Failure *Failure
	// Share is how much of the gang's failure is held against the member's node: all of
	// it if the member is named, none if the config is, and otherwise an equal part.
	Share float64
	// Reason says why a member that is not at fault was stopped.
	Reason string
}

// among names a member if it is the only suspect, and otherwise divides the failure among the suspects.
func (g *Gang) among(cause GangCause, suspects []int) *Judgement {
	switch len(suspects) {
	case 0:
		return nil
	case 1:
		return new(g.name(cause, suspects))
	}
	return new(g.divide(cause, suspects, suspects[0]))
}

// name holds each of some members' failures against its node, and nothing against the others.
func (g *Gang) name(cause GangCause, named []int) Judgement {
	evidence := fmt.Sprintf("%s failed: %s", g.describe(named), g.Members[named[0]].Failure.Brief())
	j := g.acquit(cause, named, evidence)
	j.Lead = named[0]
	for _, i := range named {
		j.Outcomes[i] = Outcome{State: AttemptFailed, Failure: g.Members[i].Failure, Share: 1}
	}
	return j
}

// divide names nobody, and gives each suspect an equal part of the failure.
func (g *Gang) divide(cause GangCause, suspects []int, lead int) Judgement {
	telling := g.Members[lead].Failure
	evidence := fmt.Sprintf("no one member can be named; %s saw %s", g.describe([]int{lead}), telling.Brief())
	j := g.acquit(cause, nil, evidence)
	j.Lead = lead
	for _, i := range suspects {
		failure := cmp.Or(g.Members[i].Failure, inferred(telling.Stage, telling.Class, evidence))
		j.Outcomes[i] = Outcome{State: AttemptFailed, Failure: failure, Share: 1 / float64(len(suspects))}
	}
	return j
}

// acquit holds nothing against any member.
func (g *Gang) acquit(cause GangCause, atFault []int, evidence string) Judgement {
	j := Judgement{GangVerdict: GangVerdict{Cause: cause, AtFault: atFault, Evidence: evidence}, Lead: g.Head}
	for i := range g.Members {
		m := &g.Members[i]
		outcome := Outcome{State: m.State, Failure: m.Failure, Reason: m.Reason}
		if m.State == AttemptFailed || m.State == AttemptCancelled {
			outcome.State = AttemptCancelled
			outcome.Reason = cmp.Or(m.Reason, fmt.Sprintf("gang %s ended: %s", g.ID, evidence))
		}
		j.Outcomes = append(j.Outcomes, outcome)
	}
	return j
}

// pass counts the result for every member. Processes often fail as their
// peers are stopped, so only a fault of the host itself is kept.
func (g *Gang) pass(faulty []int) Judgement {
	j := g.acquit(CausePassed, faulty, "the load ended with a result")
	for i := range j.Outcomes {
		switch {
		case slices.Contains(faulty, i):
			j.Outcomes[i] = Outcome{State: AttemptFailed, Failure: g.Members[i].Failure, Share: 1}
		case j.Outcomes[i].State == AttemptCancelled:
			j.Outcomes[i] = Outcome{State: AttemptSucceeded}
		}
	}
	return j
}

// describe names some members with their roles, as in "b300-04 (decode)".
func (g *Gang) describe(members []int) string {
	names := make([]string, len(members))
	for i, member := range members {
		names[i] = fmt.Sprintf("%s (%s)", g.Members[member].Node, g.Members[member].Roles[0])
	}
	return strings.Join(names, ", ")
}

// maxReplacements is how many of a job's gangs may fail before their release at no cost of a try.
// Without a limit, a config that fails to prepare on any host would be tried for ever.
const maxReplacements = 3

// Replaces reports whether a gang's failure only calls for other hosts, and so costs its job no try.
// That is so if nothing had started, unless the failure is the config's or the infrastructure's.
func (j *Judgement) Replaces(g *Gang, earlier []Attempt) bool {
	lead := j.Outcomes[j.Lead]
	if g.ReleasedAt != nil || lead.State != AttemptFailed || lead.Failure.Action == Confirm || lead.Failure.Action == BackOff {
		return false
	}
	replaced := 0
	for _, a := range earlier {
		if a.Refund == RefundForReplacement {
			replaced++
		}
	}
	return replaced < maxReplacements
}
