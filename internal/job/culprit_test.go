package job

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// A memberEnd changes a member that was ready, and was then stopped.
type memberEnd func(*GangMember)

func saw(class string, blame Blame) memberEnd {
	return func(m *GangMember) { m.Failure = &Failure{Finding: Finding{Class: class, Blame: blame, Action: Score}} }
}

func crashed(class string, blame Blame) memberEnd {
	return func(m *GangMember) {
		saw(class, blame)(m)
		m.State = AttemptFailed
		m.Status.Processes[0].State = ProcessExited
	}
}

// gaveUp is a runner that waited in vain, with all its own processes alive.
func gaveUp(m *GangMember) {
	saw("unknown", BlameAmbiguous)(m)
	m.State = AttemptFailed
}

func hung(m *GangMember) {
	m.Status.Step = MemberLaunched
	m.Status.Processes[0].State = ProcessStarting
}

func ended(state AttemptState, reason string) memberEnd {
	return func(m *GangMember) {
		m.State = state
		m.Reason = reason
	}
}

func cannotReach(peers ...int) memberEnd { return func(m *GangMember) { m.Status.Unreachable = peers } }

// endedGang has a prefill member, which is the head, and three decode members.
func endedGang(ends map[int]memberEnd) *Gang {
	g := &Gang{ID: 1, Phase: GangEnded, ReleasedAt: &time.Time{}}
	for i, role := range []Role{RolePrefill, RoleDecode, RoleDecode, RoleDecode} {
		m := GangMember{Attempt: Attempt{Node: fmt.Sprint("n", i), State: AttemptCancelled}, Roles: []Role{role}}
		m.Status = MemberStatus{Step: MemberReady, Processes: []ProcessStatus{{Name: string(role) + "-0", State: ProcessReady}}}
		if end := ends[i]; end != nil {
			end(&m)
		}
		g.Members = append(g.Members, m)
	}
	return g
}

func TestJudgeRanksEvidenceByKind(t *testing.T) {
	timeout := crashed("collective-timeout", BlameAmbiguous)
	illegal := crashed("gpu-illegal-access", BlameAmbiguous)
	oom := crashed("gpu-oom", BlameConfig)
	died := crashed("worker-died", BlameAmbiguous)
	type ends = map[int]memberEnd
	for name, tc := range map[string]struct {
		ends    ends
		cause   GangCause
		atFault []int
		// shares has each member's part of the failure, and -1 for one that has not failed.
		shares []float64
	}{
		"a host's own fault outranks all": {
			ends{0: illegal, 1: oom, 3: saw("gpu-off-bus", BlameNode)}, CauseNodeFault, []int{3}, []float64{-1, -1, -1, 1},
		},
		"a whole role fails alike":     {ends{0: timeout, 1: oom, 2: oom, 3: oom}, CauseConfig, nil, []float64{-1, 0, -1, -1}},
		"a part of a role does":        {ends{1: timeout, 2: oom}, CauseError, []int{2}, []float64{-1, -1, 1, -1}},
		"an error outranks timeouts":   {ends{0: timeout, 1: illegal, 2: died}, CauseError, []int{1}, []float64{-1, 1, -1, -1}},
		"even in a member that hung":   {ends{0: timeout, 1: saw("gpu-hang", BlameAmbiguous)}, CauseError, []int{1}, []float64{-1, 1, -1, -1}},
		"two errors share the failure": {ends{0: illegal, 1: illegal}, CauseError, nil, []float64{0.5, 0.5, -1, -1}},
		"a silent member costs no try": {ends{0: timeout, 2: ended(AttemptLost, "")}, CauseGone, []int{2}, []float64{-1, -1, -1, -1}},
		"one process ends unexplained": {ends{0: gaveUp, 1: timeout, 3: died}, CauseExit, []int{3}, []float64{-1, -1, -1, 1}},
		"one member never comes up":    {ends{0: gaveUp, 2: hung}, CauseNeverReady, []int{2}, []float64{-1, -1, 1, -1}},
		"none of a role comes up":      {ends{0: gaveUp, 1: hung, 2: hung, 3: hung}, CauseUnknown, nil, []float64{0.25, 0.25, 0.25, 0.25}},
		"timeouts on both ends":        {ends{0: timeout, 3: timeout}, CauseUnknown, nil, []float64{0.25, 0.25, 0.25, 0.25}},
		"one end of several links":     {ends{0: cannotReach(2), 1: cannotReach(2)}, CauseUnreachable, []int{2}, []float64{-1, -1, 1, -1}},
		"both ends of one link":        {ends{0: cannotReach(2, 99)}, CauseUnreachable, nil, []float64{0.5, -1, 0.5, -1}},
		"Slurm takes a host back":      {ends{0: illegal, 1: ended(AttemptCancelled, "preempted")}, CauseCancelled, nil, []float64{-1, -1, -1, -1}},
		"a result, then a teardown":    {ends{0: ended(AttemptSucceeded, ""), 1: timeout}, CausePassed, nil, []float64{-1, -1, -1, -1}},
	} {
		j := endedGang(tc.ends).Judge()
		var shares []float64
		for _, outcome := range j.Outcomes {
			if outcome.State != AttemptFailed {
				outcome.Share = -1
			}
			shares = append(shares, outcome.Share)
		}
		if j.Cause != tc.cause || !slices.Equal(j.AtFault, tc.atFault) || !slices.Equal(shares, tc.shares) {
			t.Errorf("%s: got %+v with the shares %v", name, j.GangVerdict, shares)
		}
		if slices.Max(shares) >= 0 && shares[j.Lead] < 0 {
			t.Errorf("%s: member %d stands for the failed gang, and has not failed", name, j.Lead)
		}
	}
}

func TestOnlySomeFailuresBeforeTheReleaseAreFree(t *testing.T) {
	for _, tc := range []struct {
		action   Action
		released bool
		earlier  int
		want     bool
	}{
		{Score, false, 2, true}, {Score, false, 3, false}, {Score, true, 0, false}, {Confirm, false, 0, false}, {BackOff, false, 0, false},
	} {
		g := endedGang(map[int]memberEnd{1: crashed("some-class", BlameAmbiguous)})
		g.Members[1].Failure.Action = tc.action
		if !tc.released {
			g.ReleasedAt = nil
		}
		j := g.Judge()
		if got := j.Replaces(g, slices.Repeat([]Attempt{{Refund: RefundForReplacement}}, tc.earlier)); got != tc.want {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}
