package fleet

import (
	"time"

	"gpusweep/internal/health"
)

// An Event is a stored change of verdict.
type Event struct {
	ID int64 `json:"id" doc:"Its place in the list of events"`
	health.Event
}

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
