package inferencex

import (
	"cmp"
	"slices"

	"gpusweep/internal/job"
)

// AsPoint returns the row as a point. A multi-node row has several, and this is the one of the highest concurrency.
func (r *Row) AsPoint() job.Point {
	point := r.Point
	if !r.Multinode() {
		return point
	}
	point.Prefill = workersOf(r.Prefill)
	point.Decode = workersOf(r.Decode)
	point.Disagg = r.Disagg
	point.KVTransfer = r.KVTransfer
	point.Conc = slices.Max(r.Concs)
	point.MaxConc = max(r.MaxConc, point.Conc)
	point.RunEval = false
	return point
}

func workersOf(w *Worker) *job.Workers {
	return &job.Workers{
		Count:    w.Count,
		TP:       w.TP,
		PP:       cmp.Or(w.PP, 1),
		DCP:      cmp.Or(w.DCP, 1),
		PCP:      cmp.Or(w.PCP, 1),
		EP:       cmp.Or(w.EP, 1),
		DPAttn:   w.DPAttn,
		Hardware: w.Hardware,
		Settings: w.Settings,

		WorkerGPUs: w.GPUs,
		DWDP:       w.DWDP,
	}
}

// Launches returns a point for each launch of the row. The eval of a row that is multi-node or names its recipe gets
// a launch of its own, as in InferenceX, since the servers that a load is measured on may fake their acceptance or
// their routing.
func (r *Row) Launches() []job.Point {
	load := r.AsPoint()
	if !r.Multinode() && r.SrtRecipe == "" || !r.EvalOnly && !r.RunEval {
		return []job.Point{load}
	}
	eval := load
	eval.RunEval = true
	eval.EvalOnly = true
	eval.RequirePower = false
	eval.Conc = cmp.Or(r.EvalConc, eval.Conc)
	eval.SrtRecipe = cmp.Or(r.EvalRecipe, r.SrtRecipe)
	if r.EvalOnly {
		return []job.Point{eval}
	}
	load.RunEval = false
	load.EvalFramework, load.EvalSuite = "", ""
	return []job.Point{load, eval}
}
