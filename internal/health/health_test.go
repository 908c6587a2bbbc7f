package health_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/fleet"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/testrig"
)

// A story is a pool whose history a test writes, a minute to an attempt.
type story struct {
	health.Pool
	t   *testing.T
	now time.Time
}

var offload = job.Traits{job.KVOffload}

func newStory(t *testing.T, nodes int) *story {
	s := &story{t: t, now: time.Unix(1e9, 0), Pool: health.Pool{History: map[string][]health.Attempt{}}}
	for i := range nodes {
		s.Nodes = append(s.Nodes, node.Node{Name: string(rune('a' + i)), Labels: []string{"pool"}, Online: true})
	}
	s.Proven = []*job.Demand{
		{Job: 100, Runner: "pool", Arm: "proven", Traits: offload},
		{Job: 101, Runner: "pool", Arm: "control"},
	}
	return s
}

// add records attempts written as "a1-" or "b2+": node, job and outcome. They share an arm.
func (s *story) add(action job.Action, attempts string) {
	for text := range strings.FieldsSeq(attempts) {
		d := &job.Demand{Job: job.ID(text[1] - '0'), Arm: "arm", Traits: offload}
		s.record(text[:1], d, job.Work, text[2] == '+', action)
	}
}

func (s *story) record(name string, d *job.Demand, purpose job.Purpose, passed bool, action job.Action) {
	a := health.Attempt{
		ID: job.AttemptID(fmt.Sprint(s.now.Unix())), Job: d.Job, Node: name, Arm: d.Arm, Traits: d.Traits,
		Purpose: purpose, Passed: passed, Started: s.now,
	}
	s.now = s.now.Add(time.Minute)
	if !passed {
		a.Class = "crash"
		a.Action = action
	}
	a.Ended = s.now
	s.History[name] = append(s.History[name], a)
}

func (s *story) review() health.Verdict {
	v := health.Default.Review(&s.Pool, s.now)
	s.Nodes = v.Nodes
	s.Status = v.Status
	return v
}

// probe answers the probes that are asked for until there are none, and counts them.
func (s *story) probe(passes func(*job.Demand) bool) (n int) {
	for v := s.review(); len(v.Probes) > 0 && n < 50; v = s.review() {
		s.record(v.Probes[0].Node, v.Probes[0].Job, v.Probes[0].Purpose, passes(v.Probes[0].Job), job.Score)
		n++
	}
	return n
}

func (s *story) want(index int, verdict string, evidence ...string) {
	s.t.Helper()
	s.review()
	n := &s.Nodes[index]
	n.Summarize()
	if n.Verdict() != verdict {
		s.t.Fatalf("%s is %s, want %s: %s", n.Name, n.Verdict(), verdict, n.Evidence)
	}
	testrig.WantText(s.t, n.Evidence, evidence...)
}

func never(*job.Demand) bool            { return false }
func always(*job.Demand) bool           { return true }
func withoutOffload(d *job.Demand) bool { return !d.Traits.Has(job.KVOffload) }

func TestWhoIsSuspect(t *testing.T) {
	for _, tc := range []struct {
		name, attempts string
		action         job.Action
		want           string
	}{
		{"one failure", "a1-", job.Score, "healthy"},
		{"two that nobody else has", "a1- a2-", job.Score, "suspect"},
		{"two with passes between", "a1- a2+ a3+ a4-", job.Score, "healthy"},
		{"two that a peer shares", "a1- a2- b1- b2-", job.Score, "healthy"},
		{"two that the logs blame on the config", "a1- a2-", job.Confirm, "healthy"},
		{"the same, once they pass elsewhere", "a1- a2- b1+ b2+", job.Confirm, "suspect"},
		{"one hardware fault", "a1-", job.Quarantine, "quarantined"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newStory(t, 9)
			s.add(tc.action, tc.attempts)
			s.want(0, tc.want)
		})
	}
}

func TestQuarantineWaitsForRetriesAndIsThenNarrowed(t *testing.T) {
	s := newStory(t, 9)
	s.add(job.Score, "a1- a2-")
	if n := s.probe(withoutOffload); n != 2 {
		t.Errorf("%d probes before idling, want 2", n)
	}
	s.add(job.Score, "b1+")
	s.want(0, "suspect")
	s.add(job.Score, "c2+")
	s.want(0, "quarantined")
	s.probe(withoutOffload)
	s.want(0, "quarantined for kv-offload",
		"failed 4 of 4", "other nodes passed 2 of 2", "passed a control without kv-offload")
	if n := &s.Nodes[0]; n.Bar(nil, job.Work) != nil || n.Bar(offload, job.Work) == nil {
		t.Error("the scope is not kept to")
	}
}

func TestSuspicionLapses(t *testing.T) {
	s := newStory(t, 9)
	s.add(job.Score, "a1- a2-")
	s.probe(never)
	s.now = s.now.Add(6 * time.Hour)
	s.want(0, "healthy")
	s.want(0, "healthy") // the old failures do not count again
}

func TestFailedProbationDoublesTheWait(t *testing.T) {
	s := newStory(t, 9)
	s.add(job.Score, "a1- a2- b1+ b2+")
	s.probe(never)
	for _, hours := range []time.Duration{2, 4, 8, 8} {
		s.now = s.Nodes[0].Cases[0].Since.Add(hours*time.Hour - time.Second)
		s.want(0, "quarantined")
		s.now = s.now.Add(time.Second)
		s.want(0, "probation")
		s.probe(never)
	}
	s.now = s.now.Add(8 * time.Hour)
	if n := s.probe(always); n != 3 {
		t.Errorf("readmitted after %d probes, want 3", n)
	}
	s.want(0, "healthy")
}

func TestCap(t *testing.T) {
	s := newStory(t, 1)
	s.add(job.Score, "a1- a2- a3-")
	s.want(0, "healthy", "undetermined")

	s = newStory(t, 5)
	s.add(job.Score, "a1- a2-")
	s.want(0, "suspect")
	for range 2 {
		s.record("b", &job.Demand{Job: 9, Arm: "other"}, job.Work, false, job.Score)
	}
	s.want(1, "healthy", "1 of the pool's 5 nodes are out already")
	s.add(job.Quarantine, "b3-")
	s.want(1, "quarantined", "hardware")
}

func TestPauseEndsWhenAGoodJobPassesOnAnUnsuspectedNode(t *testing.T) {
	s := newStory(t, 9)
	s.add(job.Score, "a1- b2- c3-")
	v := s.review()
	if v.Outage.State != fleet.Paused || len(v.Probes) != 1 ||
		slices.Contains([]string{"a", "b", "c"}, v.Probes[0].Node) {
		t.Fatalf("outage %+v with probes %+v", v.Outage, v.Probes)
	}
	s.probe(always)
	if s.Outage.State != "" {
		t.Errorf("outage is %+v", s.Outage)
	}
}
