package web

import (
	"net/url"
	"slices"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// A comparison is the change at each point that two sweeps share, and the results that have no partner.
type comparison struct {
	Shared, OnlyBefore, OnlyAfter int
	Labels                        analysis.Labels
	Rows                          []comparisonRow
	Pager                         pager
}

// A comparisonRow is a result of the later sweep, or one that only the earlier sweep has.
type comparisonRow struct {
	Result *job.Result
	// Change is nil if the result has no partner.
	Change *analysis.PointChange
}

func newComparison(before, after []job.Result, query url.Values) *comparison {
	compared := analysis.Compare(before, after)
	before = analysis.Medians(before)
	after = analysis.Medians(after)
	changeOf := map[job.ID]*analysis.PointChange{}
	pairedBefore := map[job.ID]bool{}
	for i, change := range compared.Points {
		changeOf[change.After] = &compared.Points[i]
		pairedBefore[change.Before] = true
	}

	var shared, onlyAfter, onlyBefore []comparisonRow
	for i := range after {
		row := comparisonRow{Result: &after[i], Change: changeOf[after[i].Job]}
		if row.Change != nil {
			shared = append(shared, row)
		} else {
			onlyAfter = append(onlyAfter, row)
		}
	}
	for i := range before {
		if !pairedBefore[before[i].Job] {
			onlyBefore = append(onlyBefore, comparisonRow{Result: &before[i]})
		}
	}

	c := &comparison{Shared: len(shared), OnlyBefore: len(onlyBefore), OnlyAfter: len(onlyAfter)}
	rows := slices.Concat(shared, onlyAfter, onlyBefore)
	listed := make([]job.Result, len(rows))
	for i, row := range rows {
		listed[i] = *row.Result
	}
	c.Labels = analysis.NewLabels(listed, nil, analysis.Shown{Sweep: true})
	pages := paging{query: query, param: "changes_from", noun: "Points", anchor: "changes", size: pageRows}
	c.Rows, c.Pager = pageOf(rows, pages)
	return c
}
