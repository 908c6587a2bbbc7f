// Package health decides whether a node or a config is at fault. A log rarely
// settles that, since one error comes from both a kernel bug and a sick GPU,
// so the verdict comes from comparing each node with its peers.
//
// Everything is recomputed from stored attempts, so later evidence can clear a
// node and a restart loses nothing.
package health

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// Window is how many of each node's latest attempts are weighed.
const Window = 50

// A Policy holds the thresholds. Scores are in bits of evidence that a node
// breaks half of what would have passed.
type Policy struct {
	// ChanceFailure is the least failure rate assumed of any work, so that one
	// failure is never proof.
	ChanceFailure float64
	// Two failures that no peer has reach SuspectAt, and four QuarantineAt.
	SuspectAt, QuarantineAt float64
	// Confirmations is how many failed jobs must then pass elsewhere.
	Confirmations int
	// SuspectFor is how long a node waits for those before it is cleared.
	SuspectFor time.Duration
	// The wait for probation doubles from FirstWait with each failed one.
	FirstWait, MaxWait time.Duration
	// WrongReadmission is the accepted chance that a bad node passes probation.
	WrongReadmission float64
	// ProbeBudget is the time per node per day that a pool may spend on probes.
	ProbeBudget time.Duration

	// OutageWindow is how close together failures must be to look like one event.
	OutageWindow time.Duration
	// An incident voids failures from VoidBefore ahead of the pause, since the
	// first victims of an outage can be that far apart.
	VoidBefore    time.Duration
	IncidentRetry time.Duration

	ReferenceEvery time.Duration
	// SlowBelow is a share of the pool's norm, over three times the usual noise away.
	SlowBelow float64
}

// Default is the policy that the simulated scenarios were measured with.
var Default = Policy{
	ChanceFailure: 0.04, SuspectAt: 7, QuarantineAt: 13, Confirmations: 2, SuspectFor: 6 * time.Hour,
	FirstWait: 2 * time.Hour, MaxWait: 8 * time.Hour, WrongReadmission: 0.01, ProbeBudget: 6 * time.Hour,
	OutageWindow: 30 * time.Minute, VoidBefore: time.Hour, IncidentRetry: 10 * time.Minute,
	ReferenceEvery: 12 * time.Hour, SlowBelow: 0.9,
}

// A Pool is the evidence on a set of like nodes.
type Pool struct {
	Name  string
	Nodes []node.Node
	// History has each node's latest passes and failures, oldest first.
	History map[string][]Attempt
	// Proven has jobs that have passed, to probe with, the latest first.
	Proven []*job.Demand
	// Reference is the job that the operator chose to compare speeds with, or nil.
	Reference *job.Demand
	// Unproven has the arms that have failed here and never passed.
	Unproven []Arm
	Status
}

// Status is the verdict on a pool's work, as opposed to its nodes.
type Status struct {
	Holds  []Hold `json:"holds,omitempty"`
	Outage Outage `json:"outage,omitzero"`
}

// An Attempt is one that ended in a pass or a failure.
type Attempt struct {
	ID         job.AttemptID
	Seq        int64 // orders a node's attempts
	Job        job.ID
	Node       string
	Arm, Image string
	Traits     job.Traits
	Purpose    job.Purpose

	Passed     bool
	Class      string
	Action     job.Action
	Throughput float64
	// Refunded, Blamed and Void mean what they do in a job.Attempt.
	Refunded, Blamed, Void bool
	Started, Ended         time.Time
}

// A Verdict is what to do about a pool now.
type Verdict struct {
	At time.Time
	// Partial says that this is from ReviewIdle.
	Partial bool
	// Nodes are the pool's, with their new standing. Changed names those that differ.
	Nodes   []node.Node
	Changed []string
	Status
	Events []Event
	Probes []Probe
	// Blame lists the failures that were their nodes' fault, and Void those of an
	// outage. Neither counts against its job any longer.
	Blame, Void []job.AttemptID
	Taints      []Taint
}

// An Event is a change of verdict, with one sentence of evidence.
type Event struct {
	At       time.Time       `json:"at"`
	Pool     string          `json:"pool"`
	Kind     Kind            `json:"kind" enum:"node,arm,image,pool"`
	Subject  string          `json:"subject"`
	State    string          `json:"state"`
	Evidence string          `json:"evidence"`
	Attempts []job.AttemptID `json:"attempts"`
}

// Kind is what a verdict is on.
type Kind string

// The kinds of subject.
const (
	OfNode  Kind = "node"
	OfArm   Kind = "arm"
	OfImage Kind = "image"
	OfPool  Kind = "pool"
)

// A Probe asks for a job that has passed to be run again on an idle node.
type Probe struct {
	Node    string
	Job     *job.Demand
	Purpose job.Purpose
}

// A Taint casts doubt on the results that a node has produced since a time.
type Taint struct {
	Node   string
	Since  time.Time
	Reason string
}

type review struct {
	Policy
	pool  *Pool
	now   time.Time
	size  int // nodes that are there, or out by a verdict
	norm  func() float64
	peers *peers
	Verdict
}

// Review weighs the evidence. It does not modify the pool.
func (p Policy) Review(pool *Pool, now time.Time) Verdict {
	return p.review(pool, now, false)
}

// ReviewIdle is Review for just the nodes that could be given work now. The
// others keep their standing, and the work its holds. To spare a copy of a
// large pool, it changes the pool's own nodes.
func (p Policy) ReviewIdle(pool *Pool, now time.Time) Verdict {
	return p.review(pool, now, true)
}

func (p Policy) review(pool *Pool, now time.Time, partial bool) Verdict {
	var judged []*node.Node
	r := &review{Policy: p, pool: pool, now: now, Verdict: Verdict{At: now, Partial: partial, Nodes: pool.Nodes, Status: pool.Status}}
	if !partial {
		r.Nodes = slices.Clone(pool.Nodes)
	}
	r.norm = sync.OnceValue(r.findNorm)
	for i := range r.Nodes {
		n := &r.Nodes[i]
		if n.Cases = slices.Clone(n.Cases); n.Online || n.Away() || len(n.Cases) > 0 {
			r.size++
		}
		if !partial || n.Idle() && n.Bar(nil, job.Work) == nil {
			judged = append(judged, n)
		}
	}
	r.watchForOutage()
	for _, n := range judged {
		r.condemnHardware(n)
	}
	// While the whole pool is in doubt, failures say nothing about one node or arm.
	if r.Outage.State == "" {
		for _, n := range judged {
			r.pursueCases(n)
			r.judge(n)
			r.checkSpeed(n)
		}
		if !partial {
			r.holdBadWork()
		}
	}
	return r.Verdict
}

func (r *review) record(kind Kind, subject, state string, attempts []*Attempt, format string, args ...any) string {
	e := Event{At: r.now, Pool: r.pool.Name, Kind: kind, Subject: subject, State: state, Evidence: fmt.Sprintf(format, args...), Attempts: ids(attempts)}
	r.Events = append(r.Events, e)
	return e.Evidence
}

// changed must follow every change to a node's standing.
func (r *review) changed(n *node.Node) {
	r.peers = nil
	if n.Summarize(); !slices.Contains(r.Changed, n.Name) {
		r.Changed = append(r.Changed, n.Name)
	}
}

func ids(attempts []*Attempt) []job.AttemptID {
	list := make([]job.AttemptID, len(attempts))
	for i, a := range attempts {
		list[i] = a.ID
	}
	return list
}

// on returns a node's attempts that fit a condition, oldest first.
func (r *review) on(name string, keep func(*Attempt) bool) (attempts []*Attempt) {
	history := r.pool.History[name]
	for i := range history {
		if keep(&history[i]) {
			attempts = append(attempts, &history[i])
		}
	}
	return attempts
}

// anywhere is on for every node.
func (r *review) anywhere(keep func(*Attempt) bool) (attempts []*Attempt) {
	for i := range r.Nodes {
		attempts = append(attempts, r.on(r.Nodes[i].Name, keep)...)
	}
	return attempts
}

func nodesOf(attempts []*Attempt) (names []string) {
	for _, a := range attempts {
		if !slices.Contains(names, a.Node) {
			names = append(names, a.Node)
		}
	}
	return names
}

func countPassed(attempts []*Attempt) (n int) {
	for _, a := range attempts {
		if a.Passed {
			n++
		}
	}
	return n
}
