package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
	"gpusweep/internal/submission"
)

type sweepPath struct {
	Sweep sweepParam `path:"id"`
}

func (s *server) sweepRoutes(router huma.API) {
	huma.Register(router, huma.Operation{
		Method: http.MethodPost, Path: "/sweeps", OperationID: "submit", Summary: "Submit a sweep",
		DefaultStatus: http.StatusCreated, MaxBodyBytes: maxSubmission, BodyReadTimeout: time.Minute,
	}, s.submit)
	huma.Register(router, huma.Operation{
		Method: http.MethodPost, Path: "/sweeps/preview", OperationID: "preview", Summary: "Say what a submission would do, and queue nothing",
		MaxBodyBytes: maxSubmission, BodyReadTimeout: time.Minute,
	}, func(ctx context.Context, in *body[submission.Request]) (*body[*api.Preview], error) {
		preview, err := s.control.Preview(ctx, in.Body)
		if err != nil {
			return nil, problem(err)
		}
		return &body[*api.Preview]{preview}, nil
	})
	route(router, http.MethodPost, "/sweeps/{id}/publish", "publish-sweep", "Make a sweep's results official", func(ctx context.Context, in *struct {
		Sweep sweepParam `path:"id"`
		Body  job.Publication
	},
	) (*job.Sweep, error) {
		in.Body.By = access.Name(ctx, in.Body.By)
		audit(ctx, "by %s, force: %t", in.Body.By, in.Body.Force)
		return s.control.Publish(ctx, in.Sweep.SweepID, in.Body)
	})
	route(router, http.MethodGet, "/sweeps", "list-sweeps", "List sweeps, the latest first", func(ctx context.Context, in *Paging) (api.List[job.Sweep], error) {
		sweeps, err := s.store.Sweeps(ctx, in.page())
		return paged(*in, sweeps, func(s *job.Sweep) int64 { return int64(s.ID) }), err
	})
	route(router, http.MethodGet, "/sweeps/{id}", "get-sweep", "Get a sweep", func(ctx context.Context, in *sweepPath) (*job.Sweep, error) {
		return s.store.Sweep(ctx, in.Sweep.SweepID)
	})
	route(router, http.MethodGet, "/sweeps/{id}/timing", "get-timing", "Say where a sweep's time went, and how much is left", s.timing)
	route(router, http.MethodGet, "/sweeps/{id}/compare/{with}", "compare-sweeps", "Compare a sweep's results with another's", s.compare)
	huma.Get(router, "/sweeps/{id}/results.csv", s.exportCSV, func(o *huma.Operation) { o.OperationID, o.Summary = "export-csv", "Export a sweep's headline figures" })
	route(router, http.MethodPost, "/sweeps/{id}/cancel", "cancel-sweep", "Cancel a sweep's unfinished jobs", s.onSweep(s.control.Cancel))
	route(router, http.MethodPost, "/sweeps/{id}/retry", "retry-sweep", "Queue a sweep's failed and cancelled jobs again", s.onSweep(s.control.Retry))
	route(router, http.MethodGet, "/diagnoses/{id}", "get-diagnosis", "Get a diagnosis by its sweep", func(ctx context.Context, in *sweepPath) (*api.Diagnosis, error) {
		return s.store.Diagnosis(ctx, in.Sweep.SweepID)
	})
}

type submitted struct {
	Status int
	Body   *api.Receipt
}

func (s *server) submit(ctx context.Context, in *struct {
	Key  string `header:"Idempotency-Key" maxLength:"200" doc:"The same as the body's idempotency_key"`
	Body submission.Request
},
) (*submitted, error) {
	in.Body.Key, in.Body.Submitter = cmp.Or(in.Body.Key, in.Key), access.Name(ctx, in.Body.Submitter)
	receipt, err := s.control.Submit(ctx, in.Body)
	if err != nil {
		return nil, problem(err)
	}
	audit(ctx, "%s, by %s", receipt.ID, receipt.Submitter)
	if !receipt.Created {
		return &submitted{http.StatusOK, receipt}, nil
	}
	return &submitted{http.StatusCreated, receipt}, nil
}

func (s *server) onSweep(act func(context.Context, store.JobFilter) error) func(context.Context, *sweepPath) (*job.Sweep, error) {
	return func(ctx context.Context, in *sweepPath) (*job.Sweep, error) {
		if err := s.checkOwner(ctx, in.Sweep.SweepID); err != nil {
			return nil, err
		}
		if err := act(ctx, store.JobFilter{Sweep: in.Sweep.SweepID}); err != nil {
			return nil, err
		}
		return s.store.Sweep(ctx, in.Sweep.SweepID)
	}
}
