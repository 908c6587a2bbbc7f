package sweep

import (
	"cmp"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

const (
	// MaxRows is the most rows that one selection may expand to.
	MaxRows = 50_000
	// defaultDuration is the length of an agentic run, in seconds.
	defaultDuration = 3600
	// contextMargin is the room left for a chat template in a fixed-length run.
	contextMargin = 256
)

// Expand returns the selected rows in InferenceX's order, with evals marked.
// Its error is a yamlfile.Problems.
func (c *Catalog) Expand(s Selection) ([]Row, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	x := expansion{catalog: c, Selection: s, rows: []Row{}}
	for _, e := range c.selectConfigs(s, &x.problems) {
		x.config(e.Key, &e.Value)
	}
	if err := x.problems.Err(); err != nil {
		return nil, err
	}
	if x.rows = markEvals(x.rows, s); s.Trim {
		return trim(x.rows), nil
	}
	return x.rows, nil
}

type expansion struct {
	Selection
	catalog  *Catalog
	rows     []Row
	problems yamlfile.Problems
}

func (x *expansion) config(key string, c *config) {
	runners := x.catalog.runnersFor(c.Runner, x.Selection)
	if len(runners) == 0 {
		return
	}
	for _, b := range c.Scenarios.Fixed {
		if allows(x.Scenarios, string(job.FixedSeqLen)) && allows(x.SeqLens, seqName(b.ISL, b.OSL)) {
			for i := range b.Entries {
				x.fixed(newRow(key, c, &b.Entries[i]), &b, &b.Entries[i], runners)
			}
		}
	}
	for _, b := range c.Scenarios.Agentic {
		if allows(x.Scenarios, string(job.Agentic)) {
			for i := range b.Entries {
				x.agentic(newRow(key, c, &b.Entries[i].entry), c, &b, &b.Entries[i], runners)
			}
		}
	}
}

func newRow(key string, c *config, e *entry) Row {
	row := Row{
		Config: key, Pos: e.Pos,
		Prefill: e.Prefill, Decode: e.Decode, Disagg: c.Disagg, KVTransfer: cmp.Or(e.KVTransfer, c.KVTransfer),
		Point: job.Point{
			Image: c.Image, Model: c.Model, ModelPrefix: c.ModelPrefix, Precision: c.Precision, Framework: c.Framework,
			SpecDecoding: cmp.Or(e.SpecDecoding, "none"), Router: cmp.Or(e.Router, c.Router).value(),
		},
	}
	if !c.Multinode {
		row.TP, row.DPAttn = e.TP, e.DPAttn
		row.PP, row.DCP, row.PCP, row.EP = cmp.Or(e.PP, 1), cmp.Or(e.DCP, 1), cmp.Or(e.PCP, 1), cmp.Or(e.EP, 1)
	}
	return row
}

func (x *expansion) fixed(row Row, b *fixedBlock, e *entry, runners []string) {
	row.Scenario, row.ISL, row.OSL, row.MaxModelLen = job.FixedSeqLen, b.ISL, b.OSL, b.ISL+b.OSL+contextMargin
	row.marked = true
	concs := x.fixedConcs(e, row.Multinode())
	if row.Multinode() {
		if row.Concs = concs; len(concs) > 0 {
			x.add(row, runners...)
		}
		return
	}
	if x.MaxTP != nil && row.TP > *x.MaxTP || x.MaxEP != nil && *x.MaxEP <= 0 {
		return
	}
	if x.MaxEP != nil {
		row.EP = min(row.EP, *x.MaxEP)
	}
	for _, row.Conc = range concs {
		x.add(row, runners...)
	}
}

func (x *expansion) agentic(row Row, c *config, b *agenticBlock, e *agenticEntry, runners []string) {
	concs := x.agenticConcs(&e.entry)
	if len(concs) == 0 {
		return
	}
	if old := e.OldOffloading; old != "" && old != "none" {
		x.problems.Addf(e.At("offloading"), "offloading: %s has no DRAM budget; write kv-offloading: dram with a kv-offload-backend, and dram-utilization on the block", old)
	}
	row.Scenario, row.Duration = job.Agentic, cmp.Or(b.OldDuration, defaultDuration)
	row.KVOffloading, row.Backend = cmp.Or(e.KVOffloading, "none"), e.Backend.value()
	if row.Backend != nil {
		row.DRAMGB = x.dramBudget(row, c, b.DRAMShare)
	}
	if !row.Multinode() {
		for _, row.Conc = range concs {
			x.add(row, runners...)
		}
		return
	}
	for _, runner := range runners {
		for _, conc := range concs {
			row.Concs = []int{conc}
			x.add(row, runner)
		}
	}
}

func (x *expansion) dramBudget(row Row, c *config, share float64) int {
	known := x.catalog.runners.Hardware
	hardware, ok := known.Get(c.Runner)
	if !ok {
		x.problems.Addf(c.At("runner"), "runner %q has no hardware entry in %s%s", c.Runner, x.catalog.runnersFile, yamlfile.Suggest(c.Runner, known.Keys()))
		return 0
	}
	gpus := row.GPUs()
	if row.Multinode() {
		gpus = row.Prefill.TP * row.Prefill.PP * row.Prefill.PCP
	}
	budget, err := hardware.dramBudget(share, gpus, row.Multinode())
	if err != nil {
		x.problems.Addf(row.Pos, "runner %q: %v", c.Runner, err)
	}
	return budget
}

func (x *expansion) add(row Row, runners ...string) {
	for _, row.Runner = range runners {
		if len(x.rows) == MaxRows {
			x.problems.Addf(yamlfile.Pos{File: row.Pos.File}, "the selection expands to more than %d points; narrow it", MaxRows)
			return
		}
		row.ExpName = row.expName()
		x.rows = append(x.rows, row)
	}
}
