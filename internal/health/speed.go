package health

import (
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// minPool is the fewest nodes among which a norm or an outage means anything.
const minPool = 3

// checkSpeed catches the node that passes everything, slowly. Its numbers are
// wrong and nothing else would show it.
func (r *review) checkSpeed(n *node.Node) {
	if r.size < minPool || r.reference(n) == nil || n.Bar(r.pool.Reference.Traits, job.Work) != nil {
		return
	}
	runs := r.on(n.Name, r.isReference)
	if len(runs) == 0 || r.now.Sub(runs[len(runs)-1].Ended) >= r.ReferenceEvery {
		r.probe(n, r.pool.Reference, job.Reference)
		return
	}
	latest := runs[len(runs)-1]
	runs = slices.DeleteFunc(runs, func(a *Attempt) bool { return !a.Passed })
	var normalAt time.Time
	var slow []*Attempt
	for _, a := range slices.Backward(runs) {
		if !r.slow(a) {
			normalAt = a.Ended
			break
		}
		if !a.Started.Before(n.ScoredFrom) {
			slow = append(slow, a)
		}
	}
	switch {
	case len(slow) >= 2:
		grounds := fmt.Sprintf("it ran the reference job at %.0f%% and %.0f%% of the pool's norm", 100*r.speed(slow[1]), 100*r.speed(slow[0]))
		r.Taints = append(r.Taints, Taint{n.Name, normalAt, n.Name + " was later found slow"})
		if r.mayExclude(n, node.Slowness, slow, grounds) {
			n.Cases = append(n.Cases, node.Case{Cause: node.Slowness, Grounds: grounds, Wait: r.FirstWait})
			r.move(n, &n.Cases[len(n.Cases)-1], node.Quarantined, slow, "is quarantined as slow: "+grounds)
		}
	case len(slow) == 1 && latest.Passed:
		r.probe(n, r.pool.Reference, job.Reference)
	default:
		r.clearAlert(n, node.Slowness)
	}
}

func (r *review) isReference(a *Attempt) bool {
	return a.Purpose == job.Reference && r.pool.Reference != nil && a.Job == r.pool.Reference.Job && !a.Void
}

func (r *review) slow(a *Attempt) bool { return r.speed(a) < r.SlowBelow }

// speed is a reference run's share of the pool's norm. Without a norm, it is taken as normal.
func (r *review) speed(a *Attempt) float64 {
	if norm := r.norm(); norm > 0 && r.isReference(a) {
		return a.Throughput / norm
	}
	return 1
}

// findNorm returns the median of each node's latest reference run, or 0 if there are too few.
func (r *review) findNorm() float64 {
	var latest []float64
	for _, history := range r.pool.History {
		for i := range slices.Backward(history) {
			if a := &history[i]; a.Passed && r.isReference(a) {
				latest = append(latest, a.Throughput)
				break
			}
		}
	}
	if slices.Sort(latest); len(latest) < minPool {
		return 0
	}
	return (latest[(len(latest)-1)/2] + latest[len(latest)/2]) / 2
}
