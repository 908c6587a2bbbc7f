package inferencex

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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
	}
}

// Launches returns a point for each launch of the row. The eval of a multi-node row gets a launch of its own, as in
// InferenceX, since the servers that a load is measured on may fake their acceptance or their routing.
func (r *Row) Launches() []job.Point {
	load := r.AsPoint()
	if !r.Multinode() || !r.EvalOnly && !r.RunEval {
		return []job.Point{load}
	}
	eval := load
	eval.RunEval = true
	eval.EvalOnly = true
	eval.Conc = cmp.Or(r.EvalConc, eval.Conc)
	if r.EvalOnly {
		return []job.Point{eval}
	}
	return []job.Point{load, eval}
}

// ParseMultinodeRow reads a multi-node row as InferenceX's generator writes it. It returns nil for JSON
// that has no workers, which is a single-node point.
func ParseMultinodeRow(data []byte) (*Row, error) {
	var kind struct {
		Prefill, Decode json.RawMessage
	}
	if json.Unmarshal(data, &kind) != nil || kind.Prefill == nil && kind.Decode == nil {
		return nil, nil
	}
	var in struct {
		job.Point
		Prefill      *Worker      `json:"prefill"`
		Decode       *Worker      `json:"decode"`
		Concs        []int        `json:"conc"`
		ScenarioType job.Scenario `json:"scenario-type"`
		EvalConc     int          `json:"eval-conc"`
		EvalAllConcs bool         `json:"eval-all-concs"`
	}
	if err := json.Unmarshal(data, &in); err != nil {
		return nil, fmt.Errorf("reading a multi-node row: %w", err)
	}
	row := &Row{
		Point:        in.Point,
		Prefill:      in.Prefill,
		Decode:       in.Decode,
		Concs:        in.Concs,
		Disagg:       in.Disagg,
		KVTransfer:   in.KVTransfer,
		EvalConc:     in.EvalConc,
		EvalAllConcs: in.EvalAllConcs,
	}
	row.Scenario = cmp.Or(in.ScenarioType, in.Scenario, job.FixedSeqLen)
	row.SpecDecoding = cmp.Or(row.SpecDecoding, "none")
	if row.Scenario == job.Agentic {
		row.Duration = cmp.Or(row.Duration, 3600)
	}
	switch {
	case row.Prefill == nil || row.Decode == nil || row.Model == "":
		return nil, errors.New("a multi-node row needs a model, and both prefill and decode")
	case row.Prefill.Count < 1 || row.Decode.Count < 0 || row.Prefill.TP < 1 || row.Decode.TP < 0:
		return nil, errors.New("a multi-node row needs a prefill num-worker and tp above 0")
	case len(row.Concs) == 0 || slices.Min(row.Concs) < 1:
		return nil, errors.New("a multi-node row needs a conc that lists numbers above 0")
	case row.Scenario != job.Agentic && row.Scenario != job.FixedSeqLen:
		return nil, fmt.Errorf("the scenario-type is %s or %s, not %q", job.Agentic, job.FixedSeqLen, row.Scenario)
	}
	return row, nil
}
