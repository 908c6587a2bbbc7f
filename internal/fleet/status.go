package fleet

import (
	"time"

	"gpusweep/internal/job"
)

// Status is the verdict on a pool's work, as opposed to its nodes.
type Status struct {
	Holds  []Hold `json:"holds,omitempty" doc:"The arms and images that are held or blocked"`
	Outage Outage `json:"outage,omitzero" doc:"The fault that all of the pool's nodes share, if there is one"`
}

// A Hold slows or stops an arm or image that fails everywhere. Held work runs
// one attempt at a time, lowest concurrency first; blocked work does not run.
type Hold struct {
	Kind     Kind      `json:"kind" enum:"arm,image" doc:"Whether an arm or an image is held"`
	Subject  string    `json:"subject" doc:"The arm or the image"`
	Blocked  bool      `json:"blocked" doc:"Its jobs do not run at all, and not just one at a time"`
	Since    time.Time `json:"since" doc:"When the hold began"`
	Evidence string    `json:"evidence" doc:"What it rests on, in words"`
}

// Covers reports whether the hold applies to work of this arm and image.
func (h *Hold) Covers(arm, image string) bool {
	switch h.Kind {
	case OfArm:
		return h.Subject == arm
	case OfImage:
		return h.Subject == image
	default:
		return false
	}
}

// OutageState is how far a doubt about a whole pool has got.
type OutageState string

// Both states stop dispatch. The empty state is normal.
const (
	Paused   OutageState = "paused"   // a job known to be good is being tried
	Incident OutageState = "incident" // the good job has failed too
)

// An Outage is a fault that all nodes share, such as storage or a registry.
type Outage struct {
	State    OutageState `json:"state,omitempty" doc:"Whether the pool is paused or has an incident"`
	Fabric   bool        `json:"fabric,omitempty" doc:"The outage stops only the multi-node jobs whose workers talk to each other"`
	Since    time.Time   `json:"since,omitzero" doc:"When the pause began or, in the normal state, ended"`
	Evidence string      `json:"evidence,omitempty" doc:"What it rests on, in words"`
}

// Stops reports whether the outage keeps jobs with these traits from starting.
func (o Outage) Stops(traits job.Traits) bool {
	return o.State != "" && (!o.Fabric || traits.Overlaps(job.GangTraits))
}
