package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
	"gpusweep/internal/store"
)

func (s *server) timing(ctx context.Context, in *sweepPath) (*job.Timing, error) {
	sweep, err := s.store.Sweep(ctx, in.Sweep.SweepID)
	if err != nil {
		return nil, err
	}
	jobs, err := s.store.Jobs(ctx, store.JobFilter{Sweep: sweep.ID}, store.Page{})
	return new(job.TimingOf(sweep.Jobs, job.AttemptsOf(jobs)...)), err
}

func (s *server) resultsOf(ctx context.Context, id job.SweepID) ([]job.Result, error) {
	filter := store.JobFilter{Sweep: id}
	if err := s.checkFilter(ctx, filter); err != nil {
		return nil, err
	}
	return s.store.Results(ctx, store.ResultFilter{JobFilter: filter}, store.Page{})
}

func (s *server) compare(ctx context.Context, in *struct {
	Sweep sweepParam `path:"id"`
	With  sweepParam `path:"with" doc:"The baseline"`
},
) (results.Comparison, error) {
	before, beforeErr := s.resultsOf(ctx, in.With.SweepID)
	after, afterErr := s.resultsOf(ctx, in.Sweep.SweepID)
	return results.Compare(before, after), errors.Join(beforeErr, afterErr)
}

type csvFile struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func (s *server) exportCSV(ctx context.Context, in *sweepPath) (*csvFile, error) {
	var text bytes.Buffer
	found, err := s.resultsOf(ctx, in.Sweep.SweepID)
	err = cmp.Or(err, results.WriteCSV(&text, found))
	return &csvFile{"text/csv; charset=utf-8", text.Bytes()}, problem(err)
}
