package web

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

const (
	// The matrix shows the worst of each, since more cannot be taken in.
	maxMatrixRows, maxMatrixColumns = 50, 20
	defaultHours                    = 24
	maxGroups                       = 20
	maxListed                       = 200
)

type crashesView struct {
	Filter                    api.CrashFilter
	By                        string
	Pools                     []api.Pool
	Groups                    []crashGroup
	Columns                   []matrixLine
	Rows                      []matrixLine
	HiddenRows, HiddenColumns int
}

// A crashGroup is the failures with one fingerprint, and the link that lists them.
type crashGroup struct {
	api.CrashGroup
	Link string
}

// A matrixLine is a row or a column, with its total.
type matrixLine struct {
	Name string
	ratio
	Cells []matrixCell
}

type matrixCell struct {
	ratio
	Link string
}

func filterOf(r *http.Request) api.CrashFilter {
	hours, err := strconv.ParseUint(r.FormValue("hours"), 10, 20)
	if err != nil {
		hours = defaultHours
	}
	return api.CrashFilter{
		Hours: int(hours), Pool: r.FormValue("pool"), Image: r.FormValue("image"), Class: r.FormValue("class"),
		Node: r.FormValue("node"), Config: r.FormValue("config"), Traits: r.FormValue("traits"),
		Fingerprint: r.FormValue("fingerprint"),
	}
}

func (s *site) crashes(ctx context.Context, r *http.Request) (*crashesView, error) {
	v := &crashesView{Filter: filterOf(r), By: "config"}
	if r.FormValue("by") == "traits" {
		v.By = "traits"
	}
	// Failures are few, so finding the worst nodes first spares counting the others' passes.
	worst, err := s.store.WorstNodes(ctx, v.Filter)
	if err != nil {
		return nil, err
	}
	v.HiddenRows = max(len(worst)-maxMatrixRows, 0)
	counts, err := s.store.Crashes(ctx, v.Filter, store.CrashAxis(v.By), worst[:len(worst)-v.HiddenRows]...)
	if err != nil {
		return nil, err
	}
	v.tabulate(counts, r.URL.Query())
	v.Groups, err = s.crashGroups(ctx, v.Filter, r.URL.Query())
	if err != nil {
		return nil, err
	}
	v.Pools, err = s.store.Pools(ctx)
	return v, err
}

func (s *site) crashGroups(ctx context.Context, filter api.CrashFilter, query url.Values) ([]crashGroup, error) {
	found, err := s.store.CrashGroups(ctx, filter, maxGroups)
	if err != nil {
		return nil, err
	}
	query.Del("by")
	groups := make([]crashGroup, len(found))
	for i, group := range found {
		query.Set("fingerprint", group.Fingerprint)
		groups[i] = crashGroup{CrashGroup: group, Link: "/attempts?" + query.Encode()}
	}
	return groups, nil
}

func (v *crashesView) tabulate(counts []api.CrashCount, query url.Values) {
	v.Rows, _ = worstLines(counts, maxMatrixRows, func(c api.CrashCount) string { return c.Node })
	v.Columns, v.HiddenColumns = worstLines(counts, maxMatrixColumns, func(c api.CrashCount) string { return c.Work })
	cells := map[[2]string]ratio{}
	for _, c := range counts {
		cells[[2]string{c.Node, c.Work}] = ratio{c.Failed, c.Attempts}
	}
	query.Del("by")
	for i := range v.Rows {
		row := &v.Rows[i]
		for _, column := range v.Columns {
			query.Set("node", row.Name)
			query.Set(v.By, column.Name)
			row.Cells = append(row.Cells, matrixCell{cells[[2]string{row.Name, column.Name}], "/attempts?" + query.Encode()})
		}
	}
}

func worstLines(counts []api.CrashCount, limit int, name func(api.CrashCount) string) (lines []matrixLine, hidden int) {
	totals := map[string]matrixLine{}
	for _, c := range counts {
		line := totals[name(c)]
		line.Name = name(c)
		line.add(ratio{c.Failed, c.Attempts})
		totals[line.Name] = line
	}
	lines = slices.SortedFunc(maps.Values(totals), func(a, b matrixLine) int {
		return cmp.Or(cmp.Compare(b.Failed, a.Failed), cmp.Compare(a.Name, b.Name))
	})
	return lines[:min(len(lines), limit)], max(len(lines)-limit, 0)
}

type attemptsView struct {
	Filter   api.CrashFilter
	Attempts []job.Attempt
}

func (s *site) attempts(ctx context.Context, r *http.Request) (v attemptsView, err error) {
	v.Filter = filterOf(r)
	v.Attempts, err = s.store.EndedAttempts(ctx, v.Filter, maxListed)
	return v, err
}
