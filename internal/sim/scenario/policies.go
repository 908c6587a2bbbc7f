package scenario

import (
	"slices"
	"time"

	"gpusweep/internal/fleet"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// A policy decides which nodes may work. All share the scheduler and its retries.
type policy int

const (
	production   policy = iota // the health code
	threeStrikes               // a day out after three failures in a row
	noPolicy                   // no node is ever excluded
)

func (p policy) review(w *world) health.Verdict {
	switch p {
	case production:
		w.pool.Unproven = w.unprovenArms()
		verdict := health.Default.Review(&w.pool, w.clock())
		w.apply(&verdict)
		return verdict
	case threeStrikes:
		w.countStrikes()
	case noPolicy:
	}
	return health.Verdict{At: w.clock(), Nodes: w.pool.Nodes}
}

func (w *world) countStrikes() {
	for _, h := range w.hosts {
		if h.strikes == 3 {
			h.strikes = 0
			h.wasExcluded = true
			h.excludedUntil = w.now + 24*time.Hour
		}
		h.Cases = nil
		if w.now < h.excludedUntil {
			h.Cases = []node.Case{{State: node.Quarantined}}
		}
	}
}

// unprovenArms returns the arms that have a failure in some node's history, and have never passed.
func (w *world) unprovenArms() []health.Arm {
	var arms []health.Arm
	for _, h := range w.hosts {
		history := w.pool.History[h.Name]
		for i := range history {
			a := &history[i]
			if a.Passed || a.Job == referenceJob || w.passed[a.Arm] {
				continue
			}
			if !slices.ContainsFunc(arms, func(arm health.Arm) bool { return arm.ID == a.Arm }) {
				arms = append(arms, w.describeArm(w.job(a.Job).arm))
			}
		}
	}
	return arms
}

func (w *world) describeArm(arm int) health.Arm {
	lowest := w.jobs[arm*pointsPerArm]
	return health.Arm{
		ID:           lowest.Arm,
		Image:        lowest.Image,
		ImagePassed:  w.passed[lowest.Image],
		Lowest:       lowest.Job,
		LowestFailed: lowest.state == job.Failed,
	}
}

// apply does with a verdict what the store does.
func (w *world) apply(v *health.Verdict) {
	for i, h := range w.hosts {
		h.Standing = v.Nodes[i].Standing
		h.wasSuspect = h.wasSuspect || h.State == node.Suspect
		h.wasExcluded = h.wasExcluded || h.State == node.Quarantined
	}
	for _, id := range v.Blame {
		w.amend(id, func(a *health.Attempt) {
			a.Blamed = true
			a.Refunded = true
		})
		w.refundGangOf(id)
	}
	for _, id := range v.Void {
		w.amend(id, func(a *health.Attempt) { a.Void = true })
	}
	for _, h := range w.pool.Holds {
		if h.Blocked && !isBlocked(v.Holds, h.Subject) {
			w.reviveArm(h.Subject)
		}
	}
	w.pool.Status = v.Status
	if slices.ContainsFunc(v.Holds, func(h fleet.Hold) bool { return h.Blocked }) {
		w.queue = slices.DeleteFunc(w.queue, func(d *job.Demand) bool {
			return isBlocked(v.Holds, d.Arm) && job.Block.Apply(&w.job(d.Job).state)
		})
	}
}

func isBlocked(holds []fleet.Hold, arm string) bool {
	return slices.ContainsFunc(holds, func(h fleet.Hold) bool { return h.Blocked && h.Subject == arm })
}

// reviveArm requeues the jobs that a block had failed.
func (w *world) reviveArm(arm string) {
	for _, j := range w.jobs[:w.arrived] {
		if j.Arm == arm && j.state == job.Failed {
			w.settle(j)
		}
	}
}

// refundGangOf gives back the try of the gang that an attempt was a member of, if it was of one.
func (w *world) refundGangOf(id job.AttemptID) {
	member := w.findAttempt(id)
	if member == nil || member.Gang == 0 {
		return
	}
	for _, h := range w.hosts {
		for _, a := range w.pool.History[h.Name] {
			if a.Gang == member.Gang {
				w.amend(a.ID, func(a *health.Attempt) { a.Refunded = true })
			}
		}
	}
}

// amend changes an attempt in its node's history, and then settles its job, which may have got a try back.
func (w *world) amend(id job.AttemptID, change func(*health.Attempt)) {
	a := w.findAttempt(id)
	if a == nil {
		return
	}
	change(a)
	if a.Purpose != job.Work || a.Secondary {
		return
	}
	j := w.job(a.Job)
	stored := &j.failures[slices.IndexFunc(j.failures, func(f job.Attempt) bool { return f.ID == id })]
	stored.Refunded = a.Refunded
	stored.Void = a.Void
	j.updateFailedOn()
	if j.state == job.Failed {
		w.settle(j)
	}
}

// findAttempt returns an attempt from its node's history, or nil if later ones have pushed it out.
func (w *world) findAttempt(id job.AttemptID) *health.Attempt {
	for _, history := range w.pool.History {
		for i := range history {
			if history[i].ID == id {
				return &history[i]
			}
		}
	}
	return nil
}
