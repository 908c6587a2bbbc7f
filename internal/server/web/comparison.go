package web

import (
	"slices"

	"gpusweep/internal/analysis"
	"gpusweep/internal/conclusion"
	"gpusweep/internal/job"
)

// SweepResults is a sweep with its accepted results.
type SweepResults struct {
	job.Sweep
	Results []job.Result
}

// A comparison is the change at each point that two sweeps share, and the results that have no partner.
// The template "changes" draws it.
type comparison struct {
	conclusion.Comparison
	Before, After job.SweepID
	Labels        analysis.Labels
	Levels        analysis.LevelColumn
	Figures       []analysis.Figure
	Rows          []comparisonRow
	// Linked says that there is a dashboard for jobs to link to.
	Linked bool
}

// A comparisonRow is a result of the later sweep, or one that only the earlier sweep has.
type comparisonRow struct {
	Result *job.Result
	// Change is nil if the result has no partner.
	Change *conclusion.PointChange
}

func newComparison(before, after SweepResults) *comparison {
	c := &comparison{
		Comparison: analysis.Compare(before.Results, after.Results, conclusion.DefaultThreshold),
		Before:     before.ID, After: after.ID,
	}
	changes := slices.Concat(c.Points, c.SideBySide)
	changeOf := map[job.ID]*conclusion.PointChange{}
	pairedBefore := map[job.ID]bool{}
	for i, change := range changes {
		changeOf[change.After] = &changes[i]
		pairedBefore[change.Before] = true
	}

	var unpaired []comparisonRow
	for _, r := range analysis.Medians(after.Results) {
		if change := changeOf[r.Job]; change != nil {
			c.Rows = append(c.Rows, comparisonRow{&r, change})
		} else {
			unpaired = append(unpaired, comparisonRow{Result: &r})
		}
	}
	for _, r := range analysis.Medians(before.Results) {
		if !pairedBefore[r.Job] {
			unpaired = append(unpaired, comparisonRow{Result: &r})
		}
	}
	c.Rows = append(c.Rows, unpaired...)

	listed := make([]job.Result, len(c.Rows))
	for i, row := range c.Rows {
		listed[i] = *row.Result
	}
	c.Labels = analysis.NewLabels(listed, nil, analysis.Shown{Sweep: true})
	c.Levels, c.Figures = levelsOf(listed), analysis.FiguresChanged(changes)
	return c
}
