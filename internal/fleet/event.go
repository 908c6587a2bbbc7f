package fleet

import (
	"time"

	"gpusweep/internal/job"
)

// An Event is a change of verdict, with one sentence of evidence. It has an ID once it is stored.
type Event struct {
	ID       int64           `json:"id" doc:"Its place in the list of events"`
	At       time.Time       `json:"at" doc:"When it happened"`
	Pool     string          `json:"pool" doc:"The pool that it happened in"`
	Kind     Kind            `json:"kind" enum:"node,arm,image,pool" doc:"The kind of its subject"`
	Subject  string          `json:"subject" doc:"The node, arm, image or pool that it is about"`
	State    string          `json:"state" doc:"What became of the subject, such as quarantined"`
	Evidence string          `json:"evidence" doc:"Why, in one sentence"`
	Attempts []job.AttemptID `json:"attempts" doc:"The attempts that it rests on"`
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

// An EventFilter selects events. An empty field matches any.
type EventFilter struct {
	Subject string `query:"subject" doc:"Keep only the events of this node, arm, image or pool"`
	Pool    string `query:"pool" doc:"Keep only the events in this pool"`
	Kind    string `query:"kind" enum:"node,arm,image,pool" doc:"Keep only the events of this kind of subject"`
	State   string `query:"state" doc:"Keep only the changes to this state, such as quarantined"`
	Period
}

// A Period bounds the time of a list's items. A zero time is no bound.
type Period struct {
	Since time.Time `query:"since" doc:"Keep only what is from this time on, as in 2026-03-01T00:00:00Z"`
	Until time.Time `query:"until" doc:"Keep only what is from before this time"`
}
