package submission

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
)

func (req *Request) gangRow(row *inferencex.Row) gangRow {
	s := req.Selection
	return gangRow{
		Row:      row,
		narrowed: len(s.Concs) > 0 || s.MinConc != nil || s.MaxConc != nil || s.Trim,
		varied:   len(req.variedConcs()) > 0,
	}
}

// gangPoint returns a multi-node row as a point, at its highest concurrency.
func gangPoint(row *inferencex.Row) job.Point {
	point := row.Point
	point.Prefill = workersOf(row.Prefill)
	point.Decode = workersOf(row.Decode)
	point.Disagg = row.Disagg
	point.KVTransfer = row.KVTransfer
	point.MaxConc = slices.Max(row.Concs)
	point.Conc = point.MaxConc
	point.RunEval = false
	return point
}

func workersOf(w *inferencex.Worker) *job.Workers {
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

// launchesOf returns a point for each launch of a row. An eval gets a launch of its own, as in
// InferenceX, since the servers that a load is measured on may fake their acceptance or their routing.
func launchesOf(row *inferencex.Row) []job.Point {
	load := gangPoint(row)
	eval := load
	eval.RunEval = true
	eval.EvalOnly = true
	eval.Conc = cmp.Or(row.EvalConc, eval.Conc)
	switch {
	case row.EvalOnly:
		return []job.Point{eval}
	case row.RunEval:
		return []job.Point{load, eval}
	}
	return []job.Point{load}
}

// ParseGangRow reads a multi-node row as InferenceX's generator writes it. It returns nil for JSON
// that has no workers, which is a single-node point.
func ParseGangRow(data []byte) (*inferencex.Row, error) {
	var kind struct {
		Prefill, Decode json.RawMessage
	}
	if json.Unmarshal(data, &kind) != nil || kind.Prefill == nil && kind.Decode == nil {
		return nil, nil
	}
	var in struct {
		job.Point
		Prefill      *inferencex.Worker `json:"prefill"`
		Decode       *inferencex.Worker `json:"decode"`
		Concs        []int              `json:"conc"`
		ScenarioType job.Scenario       `json:"scenario-type"`
		EvalConc     int                `json:"eval-conc"`
		EvalAllConcs bool               `json:"eval-all-concs"`
	}
	if err := json.Unmarshal(data, &in); err != nil {
		return nil, fmt.Errorf("reading a multi-node row: %w", err)
	}
	row := &inferencex.Row{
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
