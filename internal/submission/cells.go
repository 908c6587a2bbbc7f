package submission

import (
	"gpusweep/internal/analysis"
	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

var errTooManyJobs = yamlfile.Invalidf(
	"with --vary and --repeat, the selection expands to more than %d jobs; narrow it", inferencex.MaxRows)

// A cell is some rows with one variant.
type cell struct {
	variant job.Variant
	rows    []inferencex.Row
}

// cells puts the rows into the request's grid. Each server of a sweep file has a grid of its own.
func (req *Draft) cells(rows []inferencex.Row) ([]cell, error) {
	groups := [][]inferencex.Row{rows}
	if req.sweep != nil {
		groups = analysis.GroupBy(rows, func(row inferencex.Row) string { return row.Config })
	}
	var cells []cell
	jobs := 0
	for _, group := range groups {
		o := req.options()
		if req.sweep != nil {
			server, _ := req.sweep.Servers.Get(group[0].Config)
			o = req.gridOf(&server)
		}
		variants, err := o.variants(pointsOf(group))
		if err != nil {
			return nil, err
		}
		if jobs += len(variants) * pointsOf(group) * max(o.Repeat, 1); jobs > inferencex.MaxRows {
			return nil, errTooManyJobs
		}
		for _, variant := range variants {
			cells = append(cells, cell{variant, group})
		}
	}
	return cells, nil
}
