package inferencex

import (
	"cmp"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

const (
	// defaultDuration is the length of an agentic run, in seconds.
	defaultDuration = 3600
	// contextMargin is the room left for a chat template in a fixed-length run.
	contextMargin = 256
)

// Expand returns the selected rows in InferenceX's order, with evals marked.
// Its error is a yamlfile.Problems.
func (c *Catalog) Expand(s request.Selection) ([]Row, error) {
	if err := CheckSelection(s); err != nil {
		return nil, err
	}
	x := expansion{catalog: c, selector: selector{s}, rows: []Row{}}
	for _, entry := range c.selectConfigs(s, &x.problems) {
		if x.overflowed {
			break
		}
		x.config(entry.Key, &entry.Value)
	}
	if err := x.problems.Err(); err != nil {
		return nil, err
	}
	rows := markEvals(x.rows, s)
	if s.Trim {
		rows = trim(rows)
	}
	return rows, nil
}

// An expansion collects the rows of one selection.
type expansion struct {
	selector
	catalog    *Catalog
	rows       []Row
	problems   yamlfile.Problems
	overflowed bool // there were more than MaxRows
}

func (x *expansion) config(key string, c *config) {
	runners := x.catalog.runnersFor(c.Runner, x.Selection)
	if len(runners) == 0 {
		return
	}
	for _, block := range c.Scenarios.Fixed {
		if !allows(x.Scenarios, string(job.FixedSeqLen)) || !allows(x.SeqLens, seqName(block.ISL, block.OSL)) {
			continue
		}
		for i := range block.Entries {
			e := &block.Entries[i]
			x.fixed(newRow(key, c, e), &block, e, runners)
		}
	}
	if !allows(x.Scenarios, string(job.Agentic)) {
		return
	}
	for _, block := range c.Scenarios.Agentic {
		for i := range block.Entries {
			e := &block.Entries[i]
			x.agentic(newRow(key, c, &e.entry), c, &block, e, runners)
		}
	}
}

// newRow returns what all the rows of a search-space entry have in common, whatever their scenario.
func newRow(key string, c *config, e *entry) Row {
	row := Row{
		Config:     key,
		Pos:        e.Pos,
		Prefill:    e.Prefill,
		Decode:     e.Decode,
		Disagg:     c.Disagg,
		KVTransfer: cmp.Or(e.KVTransfer, c.KVTransfer),
		Point: job.Point{
			Image:        c.Image,
			Model:        c.Model,
			ModelPrefix:  c.ModelPrefix,
			Precision:    c.Precision,
			Framework:    c.Framework,
			SpecDecoding: cmp.Or(e.SpecDecoding, "none"),
			Router:       cmp.Or(e.Router, c.Router).value(),
		},
	}
	if !c.Multinode {
		row.TP = e.TP
		row.PP = cmp.Or(e.PP, 1)
		row.DCP = cmp.Or(e.DCP, 1)
		row.PCP = cmp.Or(e.PCP, 1)
		row.EP = cmp.Or(e.EP, 1)
		row.DPAttn = e.DPAttn
	}
	return row
}

func (x *expansion) fixed(row Row, block *fixedBlock, e *entry, runners []string) {
	row.Scenario = job.FixedSeqLen
	row.ISL = block.ISL
	row.OSL = block.OSL
	row.MaxModelLen = block.ISL + block.OSL + contextMargin
	row.marked = true
	concs := x.fixedConcs(e, row.Multinode())
	if len(concs) == 0 {
		return
	}
	if row.Multinode() {
		row.Concs = concs
		row.MaxConc = max(slices.Max(x.concs(e)), slices.Max(concs)) // narrowing a row does not resize its servers
		x.add(row, runners...)
		return
	}
	if x.MaxTP != nil && row.TP > *x.MaxTP {
		return
	}
	if x.MaxEP != nil {
		if *x.MaxEP <= 0 {
			return
		}
		row.EP = min(row.EP, *x.MaxEP)
	}
	x.addEach(row, concs, runners)
}

func (x *expansion) agentic(row Row, c *config, block *agenticBlock, e *agenticEntry, runners []string) {
	concs := x.agenticConcs(&e.entry)
	if len(concs) == 0 {
		return
	}
	if e.OldOffloading != "" && e.OldOffloading != "none" {
		x.problems.Addf(e.At("offloading"), "offloading: %s has no DRAM budget; "+
			"write kv-offloading: dram with a kv-offload-backend, and dram-utilization on the block", e.OldOffloading)
	}
	row.Scenario = job.Agentic
	row.Duration = cmp.Or(block.OldDuration, defaultDuration)
	row.KVOffloading = cmp.Or(e.KVOffloading, "none")
	row.Backend = e.Backend.value()
	if row.Backend != nil {
		row.DRAMGB = x.dramBudget(row, c, block.DRAMShare)
	}
	if !row.Multinode() {
		x.addEach(row, concs, runners)
		return
	}
	for _, runner := range runners {
		for _, conc := range concs {
			if x.overflowed {
				return
			}
			row.Concs = []int{conc}
			x.add(row, runner)
		}
	}
}

func (x *expansion) dramBudget(row Row, c *config, share float64) int {
	cluster, problems := x.catalog.runners.cluster(c.Runner)
	if problems != nil {
		for _, problem := range problems {
			x.problems.Addf(c.At("runner"), "%s", problem)
		}
		return 0
	}
	gpus := row.GPUs()
	if row.Multinode() {
		gpus = row.Prefill.TP * row.Prefill.PP * row.Prefill.PCP
	}
	budget, err := cluster.dramBudget(share, gpus, row.Multinode())
	if err != nil {
		x.problems.Addf(row.Pos, "runner %q: %v", c.Runner, err)
	}
	return budget
}

// addEach adds a single-node row at each concurrency.
func (x *expansion) addEach(row Row, concs []int, runners []string) {
	for _, conc := range concs {
		if x.overflowed {
			return
		}
		row.Conc = conc
		x.add(row, runners...)
	}
}

// add adds a row once for each runner.
func (x *expansion) add(row Row, runners ...string) {
	row.ExpName = row.expName()
	for _, runner := range runners {
		if len(x.rows) == MaxRows {
			tooManyRows(&x.problems, row.Pos.File)
			x.overflowed = true
			return
		}
		if len(x.rows) == cap(x.rows) {
			x.rows = slices.Grow(x.rows, len(x.rows)) // rows are large, and append alone would copy each five times
		}
		row.Runner = runner
		x.rows = append(x.rows, row)
	}
}
