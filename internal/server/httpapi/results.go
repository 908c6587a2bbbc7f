package httpapi

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

func (s *server) resultRoutes() {
	route(s, operation(access.Viewer, "GET /results", "list-results", "List results"), s.listResults)
	rawRoute(s, operation(access.Viewer, "GET /results.csv", "export-results",
		"Export the headline figures of results"), s.exportResults)
	rawRoute(s, operation(access.Viewer, "GET /sweeps/{id}/results.csv", "export-csv",
		"Export a sweep's headline figures"), s.exportSweep)
	route(s, operation(access.Viewer, "GET /sweeps/{id}/compare/{with}", "compare-sweeps",
		"Compare a sweep's results with another's"), s.compare)
}

// A ResultQuery selects results.
type ResultQuery struct {
	Sweep     sweepParam `query:"sweep" doc:"Keep only the results of this sweep"`
	Job       jobParam   `query:"job" doc:"Keep only the results of this job"`
	All       bool       `query:"all" doc:"Include results that were not accepted"`
	Published bool       `query:"published" doc:"Leave out results that have not been published"`
	Node      string     `query:"node" doc:"Keep only the results that were measured on this node"`
	job.PointFilter
	fleet.Period
}

func (q ResultQuery) filter() store.ResultFilter {
	return store.ResultFilter{
		JobFilter: store.JobFilter{Sweep: q.Sweep.SweepID, Job: q.Job.ID},
		Point:     q.PointFilter, Node: q.Node, Since: q.Since, Until: q.Until, All: q.All, Published: q.Published,
	}
}

type listResultsInput struct {
	ResultQuery
	Paging
}

func (s *server) listResults(ctx context.Context, in *listResultsInput) (api.List[job.Result], error) {
	filter := in.filter()
	found, err := s.store.Results(ctx, filter, in.page())
	if err == nil && len(found) == 0 {
		err = s.checkFilter(ctx, filter.JobFilter)
	}
	return paged(in.Paging, found, func(r *job.Result) int64 { return r.ID }), err
}

func (s *server) exportSweep(ctx context.Context, in *sweepPath) (*huma.StreamResponse, error) {
	return s.exportResults(ctx, &ResultQuery{Sweep: in.Sweep})
}

func (s *server) exportResults(ctx context.Context, in *ResultQuery) (*huma.StreamResponse, error) {
	filter := in.filter()
	if err := s.checkFilter(ctx, filter.JobFilter); err != nil {
		return nil, err
	}
	var extra analysis.ExtraColumns
	var err error
	extra.Varied, extra.Repeat, err = s.store.VariedNames(ctx, filter.JobFilter)
	if err != nil {
		return nil, err
	}
	return &huma.StreamResponse{Body: func(response huma.Context) {
		response.SetHeader("Content-Type", "text/csv; charset=utf-8")
		if err := analysis.WriteCSV(response.BodyWriter(), s.store.Headlines(ctx, filter), extra); err != nil {
			abort(err)
		}
	}}, nil
}

type compareInput struct {
	Sweep sweepParam `path:"id" doc:"The id of the later sweep"`
	With  sweepParam `path:"with" doc:"The baseline"`
}

func (s *server) compare(ctx context.Context, in *compareInput) (*analysis.Comparison, error) {
	before, err := s.headlinesOf(ctx, in.With.SweepID)
	if err != nil {
		return nil, err
	}
	after, err := s.headlinesOf(ctx, in.Sweep.SweepID)
	if err != nil {
		return nil, err
	}
	return new(analysis.Compare(before, after)), nil
}

func (s *server) headlinesOf(ctx context.Context, id job.SweepID) ([]job.Result, error) {
	filter := store.JobFilter{Sweep: id}
	if err := s.checkFilter(ctx, filter); err != nil {
		return nil, err
	}
	return s.store.AllHeadlines(ctx, store.ResultFilter{JobFilter: filter})
}
