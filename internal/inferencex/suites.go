package inferencex

import (
	"fmt"
	"slices"

	"gpusweep/internal/job"
)

// The rules of this file are those that InferenceX added with recipes, so they touch only rows that name one.

// defaultEval is the framework that runs GSM8K.
const defaultEval = "lm-eval"

// vendorSuites run at every agentic point of their model prefix.
var vendorSuites = map[string]struct{ framework, suite string }{
	"kimik3":    {"kimi-vendor", "kimi_tool_call_schema_full"},
	"minimaxm3": {"minimax-vendor", "minimax_m3_full"},
}

func (r *Row) markEval(framework, suite string) {
	r.RunEval = true
	r.EvalFramework, r.EvalSuite = framework, suite
	if r.Multinode() && !r.EvalAllConcs {
		r.EvalConc = r.highestConc()
	}
}

func (r *Row) clearEval() {
	r.RunEval, r.EvalAllConcs, r.EvalConc = false, false, 0
	r.EvalFramework, r.EvalSuite = "", ""
}

// ownConcs returns the concurrencies that the row had before any other row was merged into it.
func (r *Row) ownConcs() []int {
	if r.unmerged != nil {
		return r.unmerged
	}
	return r.Concs
}

// markSmallDeployments marks the highest row of each multi-node agentic deployment that is too low for any eval.
func markSmallDeployments(rows []Row) {
	highest := map[evalGroup]*Row{}
	for i := range rows {
		r := &rows[i]
		if r.SrtRecipe == "" || !r.Multinode() || r.Scenario != job.Agentic {
			continue
		}
		deployment := evalGroup{model: r.Model, runner: r.Runner, framework: r.Framework, precision: r.Precision}
		if top := highest[deployment]; top == nil || r.highestConc() > top.highestConc() {
			highest[deployment] = r
		}
	}
	for _, r := range highest {
		if r.highestConc() < minEvalConc {
			r.markEval(defaultEval, "")
		}
	}
}

// addSuites names the framework of each marked row, and marks the rows that have a vendor's suite.
// Where one of those was marked already, its GSM8K becomes a further row.
func addSuites(rows []Row) []Row {
	var further []Row
	for i := range rows {
		r := &rows[i]
		if r.SrtRecipe == "" {
			continue
		}
		if r.RunEval {
			r.markEval(defaultEval, "")
		}
		vendor, ok := vendorSuites[r.ModelPrefix]
		if !ok || r.Scenario != job.Agentic {
			continue
		}
		if r.RunEval {
			gsm8k := *r
			gsm8k.EvalOnly, gsm8k.RequirePower = true, false
			further = append(further, gsm8k)
		}
		r.Concs = r.ownConcs() // only GSM8K runs for those that were merged into the row
		r.markEval(vendor.framework, vendor.suite)
	}
	return append(rows, further...)
}

// dropIndistinctEvals leaves one eval of those that InferenceX's dashboard could not tell apart.
// That is the first without offload, or else the first.
func dropIndistinctEvals(rows []Row) []Row {
	type eval struct {
		identity string
		conc     int
	}
	claimed := map[eval]bool{}
	for _, offloads := range []bool{false, true} {
		for i := range rows {
			r := &rows[i]
			if r.SrtRecipe == "" || !r.RunEval || (r.Backend != nil) != offloads {
				continue
			}
			concs := []int{r.highestConc()}
			if r.EvalAllConcs {
				concs = slices.Clone(r.Concs)
			}
			identity := r.evalIdentity()
			free := slices.DeleteFunc(concs, func(conc int) bool { return claimed[eval{identity, conc}] })
			for _, conc := range free {
				claimed[eval{identity, conc}] = true
			}
			switch {
			case len(free) == 0:
				r.clearEval()
			case r.EvalAllConcs:
				r.Concs = free
			}
		}
	}
	return slices.DeleteFunc(rows, func(r Row) bool { return r.EvalOnly && !r.RunEval })
}

// evalIdentity is what the dashboard keys an eval by, apart from its concurrency.
func (r *Row) evalIdentity() string {
	identity := fmt.Sprintf("%q", []string{
		r.Model, r.ModelPrefix, r.Runner, r.Framework, r.Precision, r.SpecDecoding, r.EvalFramework, r.EvalSuite,
	})
	identity += fmt.Sprintln(r.Disagg, r.ISL, r.OSL, r.TP, r.EP, r.DPAttn)
	if r.Multinode() {
		sizes := func(w *Worker) string { return fmt.Sprintln(w.Count, w.TP, w.EP, w.DPAttn) }
		identity += sizes(r.Prefill) + sizes(r.Decode)
	}
	return identity
}
