package inferencex

import (
	"fmt"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// keepAppended keeps only the points that the base catalog lacks. They will be
// drawn on its published curves, so nothing else may have changed.
func (x *changeExpansion) keepAppended(changes []Change, base *Catalog) {
	firstEntry := changes[0].Pos
	x.checkAppendOnly(changes, base)
	if x.problems != nil {
		return
	}
	before := x.expand(base, request.Selection{NoEvals: true}, ignoreFaults)
	after := x.expand(x.catalog, request.Selection{NoEvals: true}, ignoreFaults)
	oldPoints := pointsOf(before)
	x.checkNothingChanged(firstEntry, before, pointsOf(after))
	x.checkNewPoints(before, after, oldPoints)

	var appended []Row
	for _, row := range x.rows {
		concs := row.absentFrom(oldPoints)
		if concs == nil {
			continue
		}
		if row.Multinode() {
			row.Concs = concs
		}
		appended = append(appended, row)
	}
	x.rows = appended
	if appended == nil && x.problems == nil {
		x.problems.Addf(firstEntry, "append-only: the selected configs have no new point")
	}
}

// checkAppendOnly checks what an append-only entry asks of the rest of the request.
func (x *changeExpansion) checkAppendOnly(changes []Change, base *Catalog) {
	for _, change := range changes {
		if !change.AppendOnly {
			x.problems.Addf(change.Pos, "another new entry is append-only, so this one must be too")
		}
	}
	if x.selection.EvalsOnly || x.selection.AllEvals {
		x.problems.Addf(changes[0].Pos, "append-only runs no evals, so it excludes evals-only and all-evals")
	}
	if base == nil {
		x.problems.Addf(changes[0].Pos,
			"append-only needs the master files before the change; give --base a git ref, or pass --base-config-files")
	}
}

func (x *changeExpansion) checkNothingChanged(entry yamlfile.Pos, before []Row, current map[pointID]bool) {
	for _, row := range before {
		if row.absentFrom(current) != nil {
			x.problems.Addf(entry, "append-only: a point of %s (%s) was changed or removed", row.Config, row.Pos)
		}
	}
}

// checkNewPoints checks that an entry asks for each new point, and that the point joins an existing curve.
func (x *changeExpansion) checkNewPoints(before, after []Row, oldPoints map[pointID]bool) {
	oldParts := map[configPart]bool{}
	curveImages := map[string]map[string]bool{}
	for _, row := range before {
		oldParts[configPart{config: row.Config, scenario: string(row.Scenario)}] = true
		curve := row.curve()
		if curveImages[curve] == nil {
			curveImages[curve] = map[string]bool{}
		}
		curveImages[curve][row.Image] = true
	}
	for _, row := range after {
		if row.absentFrom(oldPoints) == nil {
			continue
		}
		part := configPart{config: row.Config, scenario: string(row.Scenario)}
		images := curveImages[row.curve()]
		switch {
		case !x.taken[part]:
			x.problems.Addf(row.Pos, "append-only: this changes %s, but no new entry selects its %s points",
				row.Config, row.Scenario)
		case !oldParts[part]:
			x.problems.Addf(row.Pos, "append-only: %s had no %s points to append to", row.Config, row.Scenario)
		case len(images) != 1 || !images[row.Image]:
			x.problems.Addf(row.Pos, "append-only: a new point must join a curve whose points all have its image, %s", row.Image)
		}
	}
}

// A pointID tells whether two catalogs have the same point.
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
	parts := []string{r.Model, r.ModelPrefix, r.Precision, r.Framework, r.Runner, string(r.Scenario)}
	parts = append(parts, fmt.Sprint(r.Disagg, r.Backend != nil))
	if r.Multinode() {
		parts = append(parts, r.Prefill.Hardware, r.Decode.Hardware)
	}
	if r.Scenario == job.FixedSeqLen {
		parts = append(parts, seqName(r.ISL, r.OSL), r.SpecDecoding)
	}
	return fmt.Sprintf("%q", parts)
}
