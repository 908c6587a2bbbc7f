package health

import (
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// An Arm is one that has never passed.
type Arm struct {
	ID, Image string
	// Name is how people know it: its config and shape.
	Name        string
	ImagePassed bool
	// Lowest is its job of lowest concurrency, the likeliest to pass.
	Lowest       job.ID
	LowestFailed bool // it has run out of attempts
}

// A Hold slows or stops an arm or image that fails everywhere. Held work runs
// one attempt at a time, lowest concurrency first; blocked work does not run.
type Hold struct {
	Kind     Kind      `json:"kind" enum:"arm,image"`
	Subject  string    `json:"subject"`
	Blocked  bool      `json:"blocked"`
	Since    time.Time `json:"since"`
	Evidence string    `json:"evidence"`
}

// Covers reports whether the hold applies to work of this arm and image.
func (h *Hold) Covers(arm, image string) bool {
	return h.Kind == OfArm && h.Subject == arm || h.Kind == OfImage && h.Subject == image
}

func (r *review) holdBadWork() {
	before := r.Holds
	r.Holds = slices.DeleteFunc(slices.Clone(before), func(h Hold) bool { return !h.Blocked })
	holding := func(holds []Hold, kind Kind, subject string) int {
		return slices.IndexFunc(holds, func(h Hold) bool { return h.Kind == kind && h.Subject == subject })
	}
	// consider holds a subject if its failures warrant it, and reports whether it is held.
	consider := func(kind Kind, subject, name string) bool {
		if holding(r.Holds, kind, subject) >= 0 {
			return true
		}
		h := Hold{Kind: kind, Subject: subject, Since: r.now}
		failures := r.failuresOnSoundNodes(func(a *Attempt) bool { return h.Covers(a.Arm, a.Image) })
		if !r.widespread(kind, failures) {
			return false
		}
		if i := holding(before, kind, subject); i >= 0 {
			h = before[i]
		} else {
			h.Evidence = r.record(kind, subject, "held", failures, "%s is held to one attempt at a time: %s.", name, neverPassed(failures))
		}
		r.Holds = append(r.Holds, h)
		return true
	}

	for _, arm := range r.pool.Unproven {
		if holding(r.Holds, OfArm, arm.ID) >= 0 {
			continue // blocked already
		}
		imageHeld := !arm.ImagePassed && consider(OfImage, arm.Image, "Image "+arm.Image)
		armHeld := consider(OfArm, arm.ID, arm.Name)
		lowest := r.failuresOnSoundNodes(func(a *Attempt) bool { return a.Job == arm.Lowest })
		if len(nodesOf(lowest)) < 2 || !imageHeld && (!armHeld || !arm.LowestFailed) {
			continue
		}
		if armHeld {
			r.Holds = r.Holds[:len(r.Holds)-1]
		}
		failures := r.failuresOnSoundNodes(func(a *Attempt) bool { return a.Arm == arm.ID })
		r.Holds = append(r.Holds, Hold{OfArm, arm.ID, true, r.now,
			r.record(OfArm, arm.ID, "blocked", failures, "%s is blocked as a config fault: %s, even at its lowest concurrency.", arm.Name, neverPassed(failures))})
	}
	for _, h := range before {
		if holding(r.Holds, h.Kind, h.Subject) < 0 {
			r.record(h.Kind, h.Subject, "released", nil, "The hold on %s %s is lifted: it has passed, or its failures no longer count.", h.Kind, h.Subject)
		}
	}
}

func neverPassed(failures []*Attempt) string {
	return fmt.Sprintf("it has never passed, and failed %d times on %d nodes (%s)", len(failures), len(nodesOf(failures)), failures[len(failures)-1].Class)
}

func (r *review) failuresOnSoundNodes(keep func(*Attempt) bool) (failures []*Attempt) {
	for i := range r.Nodes {
		n := &r.Nodes[i]
		failures = append(failures, r.on(n.Name, func(a *Attempt) bool {
			return !a.Passed && !a.Void && !a.Refunded && keep(a) &&
				!slices.ContainsFunc(n.Cases, func(c node.Case) bool { return c.Cause != node.Operator && c.Covers(a.Traits) })
		})...)
	}
	return failures
}

// widespread reports whether failures are on too many nodes to be the nodes'.
// Two are enough for an arm whose logs point at the config.
func (r *review) widespread(kind Kind, failures []*Attempt) bool {
	configs := slices.DeleteFunc(slices.Clone(failures), func(a *Attempt) bool { return a.Action != job.Confirm })
	return len(nodesOf(failures)) >= min(3, max(r.size, 2)) || kind == OfArm && len(nodesOf(configs)) >= 2
}
