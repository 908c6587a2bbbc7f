package scenario

import (
	"slices"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// A policy decides which nodes may work. All share the scheduler and its retries.
type policy int

const (
	production policy = iota
	strikes
	none
)

func (p policy) review(w *world) health.Verdict {
	switch p {
	case production:
		w.pool.Unproven = w.unproven()
		verdict := health.Default.Review(&w.pool, w.clock())
		w.apply(&verdict)
		return verdict
	case strikes:
		for _, h := range w.hosts {
			if h.strikes == 3 {
				h.strikes, h.excluded, h.benchedUntil = 0, true, w.now+24*time.Hour
			}
			if h.Cases = nil; w.now < h.benchedUntil {
				h.Cases = []node.Case{{State: node.Quarantined}}
			}
		}
	case none:
	}
	return health.Verdict{Nodes: w.pool.Nodes}
}

func (w *world) unproven() (arms []health.Arm) {
	for _, h := range w.hosts {
		history := w.pool.History[h.Name]
		for i := range history {
			a := &history[i]
			if a.Passed || a.Job < 0 || w.passed[a.Arm] || slices.ContainsFunc(arms, func(u health.Arm) bool { return u.ID == a.Arm }) {
				continue
			}
			lowest := w.jobs[w.jobs[a.Job-1].arm*pointsPerArm]
			arms = append(arms, health.Arm{ID: a.Arm, Image: a.Image, ImagePassed: w.passed[a.Image], Lowest: lowest.Job, LowestFailed: lowest.state == job.Failed})
		}
	}
	return arms
}

// apply does with a verdict what the store does.
func (w *world) apply(v *health.Verdict) {
	for i, h := range w.hosts {
		h.Standing = v.Nodes[i].Standing
		h.excluded = h.excluded || h.State == node.Quarantined
	}
	for _, id := range v.Blame {
		w.refund(id, true, false)
	}
	for _, id := range v.Void {
		w.refund(id, false, true)
	}
	blocks := func(holds []health.Hold, d *job.Demand) bool {
		return slices.ContainsFunc(holds, func(h health.Hold) bool { return h.Blocked && h.Covers(d.Arm, d.Image) })
	}
	if len(v.Holds) < len(w.pool.Holds) {
		for _, j := range w.jobs[:w.arrived] {
			if j.state == job.Failed && blocks(w.pool.Holds, j.Demand) && !blocks(v.Holds, j.Demand) {
				w.settle(j)
			}
		}
	}
	w.pool.Status = v.Status
	if len(v.Holds) > 0 {
		w.queue = slices.DeleteFunc(w.queue, func(d *job.Demand) bool {
			if !blocks(v.Holds, d) {
				return false
			}
			return job.Block.Apply(&w.jobs[d.Job-1].state)
		})
	}
}

// refund gives a job back the try that a bad node or an outage cost it.
func (w *world) refund(id job.AttemptID, blamed, void bool) {
	for _, history := range w.pool.History {
		i := slices.IndexFunc(history, func(a health.Attempt) bool { return a.ID == id })
		if i < 0 {
			continue
		}
		a := &history[i]
		a.Blamed = a.Blamed || blamed
		a.Refunded = a.Refunded || blamed
		a.Void = a.Void || void
		if a.Purpose != job.Work {
			return
		}
		j := w.jobs[a.Job-1]
		stored := &j.attempts[slices.IndexFunc(j.attempts, func(a job.Attempt) bool { return a.ID == id })]
		stored.Refunded = a.Refunded
		stored.Void = a.Void
		if j.state == job.Failed {
			w.settle(j)
		}
		j.FailedOn = (&job.Job{Attempts: j.attempts}).Demand().FailedOn
	}
}
