package scenario

import (
	"time"

	"gpusweep/internal/job"
)

const (
	referenceTime = 10 * time.Minute
	// speedNoise is the standard deviation of a run's throughput, where a scenario has a slow node.
	speedNoise = 0.03
)

func (w *world) happens(chance float64) bool { return w.rng.Float64() < chance }

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.rng.Int64N(int64(high-low)))
}

// activeFault returns the fault of a host if it is there now and affects such a job, or else nil.
func (w *world) activeFault(h *host, traits job.Traits) *nodeFault {
	f := h.fault
	if f == nil || w.now < f.from || f.until > 0 && w.now >= f.until {
		return nil
	}
	if f.trait != "" && !traits.Has(f.trait) {
		return nil
	}
	return f
}

// workFaultOf returns the chance that a job fails on any node.
func (w *world) workFaultOf(j *simJob) float64 {
	if j == nil || w.workFault == nil {
		return 0
	}
	return w.workFault(j)
}

// settleOutcome decides how an attempt will go, and returns how long it will take.
func (w *world) settleOutcome(h *host, r *run) time.Duration {
	// The reference job is shorter than a user's, so it has less time in which to fail.
	length := referenceTime
	exposure := referenceTime.Hours()
	if r.job != nil {
		length = w.between(54*time.Minute, 66*time.Minute)
		exposure = 1
	}
	midway := time.Duration(exposure * float64(w.between(5*time.Minute, 50*time.Minute)))
	fault := w.activeFault(h, r.Traits)
	workFault := w.workFaultOf(r.job)

	switch {
	case w.outage && w.now >= outageStart && w.now < outageEnd:
		w.fail(r, "outage")
		return 2 * time.Minute
	case workFault == 1:
		w.fail(r, "bad work")
		if r.Purpose == job.Work {
			w.figures.BadWorkAttempts++
		}
		return w.between(3*time.Minute, 10*time.Minute)
	case fault != nil && w.happens(fault.failShare):
		w.failByNode(h, r, fault)
		if fault.atOnce {
			return 20 * time.Second
		}
		return midway
	case w.happens(workFault):
		w.fail(r, "bad work")
		return midway
	case w.happens(w.chanceFailure * exposure):
		w.fail(r, "")
		return midway
	}
	w.pass(r, fault)
	return length
}

// fail gives an attempt the hardest kind of failure, whose log does not say whose fault it is.
func (w *world) fail(r *run, fingerprint string) {
	r.Class = "unknown"
	r.Action = job.Score
	if w.fingerprints {
		r.Fingerprint = fingerprint
	}
}

func (w *world) failByNode(h *host, r *run, fault *nodeFault) {
	w.fail(r, "bad node")
	if fault.inKernel {
		r.Class = "gpu-off-bus"
		r.Action = job.Quarantine
	}
	w.countLoss(h, r)
}

// countLoss counts an attempt that a bad host has spoiled.
func (w *world) countLoss(h *host, r *run) {
	switch {
	case r.Purpose == job.Work:
		w.figures.LostAttempts++
	case !h.wasExcluded:
		w.figures.FailedProbes++
	}
}

func (w *world) pass(r *run, fault *nodeFault) {
	r.Passed = true
	r.Throughput = 1
	hasSlowNode := len(w.nodeFaults) > 0 && w.nodeFaults[0].slowBy > 0
	if !hasSlowNode {
		return
	}
	r.Throughput += speedNoise * w.rng.NormFloat64()
	if fault == nil {
		return
	}
	r.Throughput *= 1 - fault.slowBy
	if r.Purpose == job.Work {
		w.figures.LostAttempts++
	}
}
