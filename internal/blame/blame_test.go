package blame

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A memberEnd changes a member that was ready, and was then stopped.
type memberEnd func(*job.GangMember)

func saw(class string, blame job.Blame) memberEnd {
	return func(m *job.GangMember) {
		m.Failure = &job.Failure{Finding: job.Finding{Class: class, Blame: blame, Action: job.Score}}
	}
}

func crashed(class string, blame job.Blame) memberEnd {
	return func(m *job.GangMember) {
		saw(class, blame)(m)
		m.State = job.AttemptFailed
		m.Status.Processes[0].State = job.ProcessExited
	}
}

// gaveUp is a runner that waited in vain, with all its own processes alive.
func gaveUp(m *job.GangMember) {
	saw("unknown", job.BlameAmbiguous)(m)
	m.State = job.AttemptFailed
}

func hung(m *job.GangMember) {
	m.Status.Step = job.MemberLaunched
	m.Status.Processes[0].State = job.ProcessStarting
}

func ended(state job.AttemptState, reason string) memberEnd {
	return func(m *job.GangMember) {
		m.State = state
		m.Reason = reason
	}
}

func cannotReach(peers ...int) memberEnd {
	return func(m *job.GangMember) { m.Status.Unreachable = peers }
}

// endedGang has a prefill member, which is the head, and three decode members.
func endedGang(ends map[int]memberEnd) *job.Gang {
	g := &job.Gang{ID: 1, Phase: job.GangEnded, ReleasedAt: &time.Time{}}
	for i, role := range []job.Role{job.RolePrefill, job.RoleDecode, job.RoleDecode, job.RoleDecode} {
		m := job.GangMember{
			Attempt: job.Attempt{Node: fmt.Sprint("n", i), State: job.AttemptCancelled}, Roles: []job.Role{role},
		}
		m.Status = job.MemberStatus{
			Step: job.MemberReady, Processes: []job.ProcessStatus{{Name: string(role) + "-0", State: job.ProcessReady}},
		}
		if end := ends[i]; end != nil {
			end(&m)
		}
		g.Members = append(g.Members, m)
	}
	return g
}

func TestJudgeRanksEvidenceByKind(t *testing.T) {
	timeout := crashed("collective-timeout", job.BlameAmbiguous)
	illegal := crashed("gpu-illegal-access", job.BlameAmbiguous)
	oom := crashed("gpu-oom", job.BlameConfig)
	died := crashed("worker-died", job.BlameAmbiguous)
	type ends = map[int]memberEnd
	for name, tc := range map[string]struct {
		ends    ends
		cause   job.GangCause
		atFault []int
		// shares has each member's part of the failure, and -1 for one that has not failed.
		shares []float64
	}{
		"a host's own fault outranks all": {
			ends{0: illegal, 1: oom, 3: saw("gpu-off-bus", job.BlameNode)}, job.CauseNodeFault, []int{3},
			[]float64{-1, -1, -1, 1},
		},
		"a whole role fails alike": {ends{0: timeout, 1: oom, 2: oom, 3: oom}, job.CauseConfig, nil,
			[]float64{-1, 0, -1, -1}},
		"a part of a role does": {ends{1: timeout, 2: oom}, job.CauseError, []int{2}, []float64{-1, -1, 1, -1}},
		"an error outranks timeouts": {ends{0: timeout, 1: illegal, 2: died}, job.CauseError, []int{1},
			[]float64{-1, 1, -1, -1}},
		"even in a member that hung": {ends{0: timeout, 1: saw("gpu-hang", job.BlameAmbiguous)}, job.CauseError, []int{1},
			[]float64{-1, 1, -1, -1}},
		"two errors share the failure": {ends{0: illegal, 1: illegal}, job.CauseError, nil, []float64{0.5, 0.5, -1, -1}},
		"a silent member costs no try": {ends{0: timeout, 2: ended(job.AttemptLost, "")}, job.CauseGone, []int{2},
			[]float64{-1, -1, -1, -1}},
		"one process ends unexplained": {ends{0: gaveUp, 1: timeout, 3: died}, job.CauseExit, []int{3},
			[]float64{-1, -1, -1, 1}},
		"one member never comes up": {ends{0: gaveUp, 2: hung}, job.CauseNeverReady, []int{2}, []float64{-1, -1, 1, -1}},
		"none of a role comes up": {ends{0: gaveUp, 1: hung, 2: hung, 3: hung}, job.CauseUnknown, nil,
			[]float64{0.25, 0.25, 0.25, 0.25}},
		"timeouts on both ends": {ends{0: timeout, 3: timeout}, job.CauseUnknown, nil,
			[]float64{0.25, 0.25, 0.25, 0.25}},
		"one end of several links": {ends{0: cannotReach(2), 1: cannotReach(2)}, job.CauseUnreachable, []int{2},
			[]float64{-1, -1, 1, -1}},
		"both ends of one link": {ends{0: cannotReach(2, 99)}, job.CauseUnreachable, nil, []float64{0.5, -1, 0.5, -1}},
		"Slurm takes a host back": {ends{0: illegal, 1: ended(job.AttemptCancelled, "preempted")}, job.CauseCancelled,
			nil, []float64{-1, -1, -1, -1}},
		"a result, then a teardown": {ends{0: ended(job.AttemptSucceeded, ""), 1: timeout}, job.CausePassed, nil,
			[]float64{-1, -1, -1, -1}},
	} {
		j := Judge(endedGang(tc.ends), failure.BuiltIn())
		var shares []float64
		for _, ruling := range j.Members {
			if ruling.State != job.AttemptFailed {
				ruling.Share = -1
			}
			shares = append(shares, ruling.Share)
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
		action   job.Action
		released bool
		earlier  int
		want     bool
	}{
		{job.Score, false, 2, true}, {job.Score, false, 3, false}, {job.Score, true, 0, false},
		{job.Confirm, false, 0, false}, {job.BackOff, false, 0, false},
	} {
		g := endedGang(map[int]memberEnd{1: crashed("some-class", job.BlameAmbiguous)})
		g.Members[1].Failure.Action = tc.action
		if !tc.released {
			g.ReleasedAt = nil
		}
		j := Judge(g, failure.BuiltIn())
		if got := j.Replaces(g,
			slices.Repeat([]job.Attempt{{Refund: job.RefundForReplacement}}, tc.earlier)); got != tc.want {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}

func TestOnlyReplacementsUseUpReplacements(t *testing.T) {
	g := endedGang(map[int]memberEnd{1: crashed("some-class", job.BlameAmbiguous)})
	g.ReleasedAt = nil
	j := Judge(g, failure.BuiltIn())
	for _, refund := range []job.Refund{job.RefundByRetry, job.RefundByVerdict} {
		if !j.Replaces(g, slices.Repeat([]job.Attempt{{Refunded: true, Refund: refund}}, maxReplacements)) {
			t.Errorf("refunds of the kind %q used up the replacements", refund)
		}
	}
}

func TestAnOperatorSaysWhatAClassShows(t *testing.T) {
	classes, err := failure.Load(yamlfile.File{Name: "ours", Content: `classes:
  peer-reset: {blame: ambiguous, action: score, in-gang: consequence}
  rdma-error: {blame: infrastructure, action: back-off}`})
	if err != nil {
		t.Fatal(err)
	}
	g := endedGang(map[int]memberEnd{
		0: crashed("peer-reset", job.BlameAmbiguous),
		1: crashed("rdma-error", job.BlameInfrastructure), // it stays a consequence
		2: crashed("gpu-hang", job.BlameAmbiguous),
	})
	if j := Judge(g, classes); !slices.Equal(j.AtFault, []int{2}) {
		t.Errorf("got %+v", j.GangVerdict)
	}
}
