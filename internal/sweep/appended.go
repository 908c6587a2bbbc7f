package sweep

import (
	"fmt"
	"slices"

	"gpusweep/internal/job"
)

// keepAppended keeps only the points that the base catalog lacks. They will be
// drawn on its published curves, so nothing else may have changed.
func (x *changeExpansion) keepAppended(changes []Change, s Selection, base *Catalog) {
	first := changes[0].Pos
	for _, c := range changes {
		if !c.AppendOnly {
			x.problems.Addf(c.Pos, "another new entry is append-only, so this one must be too")
		}
	}
	if s.EvalsOnly || s.AllEvals {
		x.problems.Addf(first, "append-only runs no evals, so it excludes evals-only and all-evals")
	}
	if base == nil {
		x.problems.Addf(first, "append-only needs the master files before the change; give --base a git ref, or pass --base-config-files")
	}
	if x.problems != nil {
		return
	}

	before, after := x.expand(base, Selection{NoEvals: true}), x.expand(x.catalog, Selection{NoEvals: true})
	old, current := pointsOf(before), pointsOf(after)
	scenarios, images := map[claim]bool{}, map[string][]string{}
	for _, row := range before {
		scenarios[claim{config: row.Config, scenario: string(row.Scenario)}] = true
		images[row.curve()] = append(images[row.curve()], row.Image)
		if row.absentFrom(current) != nil {
			x.problems.Addf(first, "append-only: a point of %s (%s) was changed or removed", row.Config, row.Pos)
		}
	}
	for _, row := range after {
		switch part := (claim{config: row.Config, scenario: string(row.Scenario)}); {
		case row.absentFrom(old) == nil:
		case !x.taken[part]:
			x.problems.Addf(row.Pos, "append-only: this changes %s, but no new entry selects its %s points", row.Config, row.Scenario)
		case !scenarios[part]:
			x.problems.Addf(row.Pos, "append-only: %s had no %s points to append to", row.Config, row.Scenario)
		case !slices.Equal(slices.Compact(slices.Clone(images[row.curve()])), []string{row.Image}):
			x.problems.Addf(row.Pos, "append-only: a new point must join a curve whose points all have its image, %s", row.Image)
		}
	}

	var appended []Row
	for _, row := range x.rows {
		if concs := row.absentFrom(old); concs != nil {
			if row.Multinode() {
				row.Concs = concs
			}
			appended = append(appended, row)
		}
	}
	if x.rows = appended; appended == nil && x.problems == nil {
		x.problems.Addf(first, "append-only: the selected configs have no new point")
	}
}

type pointID struct {
	config, fingerprint string
	conc                int
}

func pointsOf(rows []Row) map[pointID]bool {
	points := map[pointID]bool{}
	for _, row := range rows {
		fingerprint := row.fingerprint()
		for _, conc := range row.concs() {
			points[pointID{row.Config, fingerprint, conc}] = true
		}
	}
	return points
}

// absentFrom returns the row's concurrencies that are not among some points.
func (r Row) absentFrom(points map[pointID]bool) (concs []int) {
	fingerprint := r.fingerprint()
	for _, conc := range r.concs() {
		if !points[pointID{r.Config, fingerprint, conc}] {
			concs = append(concs, conc)
		}
	}
	return concs
}

// curve names the line that the row's result is drawn on.
func (r Row) curve() string {
	parts := []string{r.Model, r.ModelPrefix, r.Precision, r.Framework, r.Runner, string(r.Scenario), fmt.Sprint(r.Disagg, r.Backend != nil)}
	if r.Multinode() {
		parts = append(parts, r.Prefill.Hardware, r.Decode.Hardware)
	}
	if r.Scenario == job.FixedSeqLen {
		parts = append(parts, seqName(r.ISL, r.OSL), r.SpecDecoding)
	}
	return fmt.Sprintf("%q", parts)
}
