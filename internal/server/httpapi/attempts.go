package httpapi

import (
	"context"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

func (s *server) attemptRoutes() {
	route(s, operation(access.Viewer, "GET /attempts", "list-attempts", "List the latest attempts that passed or failed"),
		s.listAttempts)
	route(s, operation(access.Viewer, "GET /attempts/{id}", "get-attempt", "Get an attempt with its plan and files"),
		s.getAttempt)
	rawRoute(s, operation(access.Viewer, "GET /attempts/{id}/files/{name}", "get-file", "Read a log or artifact"),
		s.getFile)
	route(s, operation(access.Viewer, "GET /crashes", "count-crashes",
		"Count failures by node and by config, traits or fingerprint"), s.countCrashes)
	route(s, operation(access.Viewer, "GET /crashes/groups", "group-crashes",
		"Group failures by fingerprint, the commonest first"), s.groupCrashes)
}

type listAttemptsInput struct {
	Limit int `query:"limit" default:"200" minimum:"1" maximum:"5000" doc:"The most items to return"`
	fleet.CrashFilter
}

func (s *server) listAttempts(ctx context.Context, in *listAttemptsInput) (api.List[job.Attempt], error) {
	attempts, err := s.store.EndedAttempts(ctx, in.CrashFilter, in.Limit)
	return unpaged(attempts), err
}

type attemptPath struct {
	ID job.AttemptID `path:"id" doc:"The id of the attempt"`
}

func (s *server) getAttempt(ctx context.Context, in *attemptPath) (*api.AttemptDetail, error) {
	attempt, err := s.store.Attempt(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	plan, err := s.store.Plan(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	files, err := s.store.Files(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	detail := &api.AttemptDetail{Attempt: *attempt, Plan: plan.Print(), Files: files}
	if attempt.Load > 1 {
		detail.EarlierLoads, err = s.store.EarlierLoads(ctx, in.ID)
	}
	return detail, err
}

type getFileInput struct {
	ID     job.AttemptID `path:"id" doc:"The id of the attempt"`
	Name   string        `path:"name" doc:"The name of the file, such as server.log"`
	Offset int64         `query:"offset" minimum:"0" doc:"The Next-Offset header of an earlier response"`
}

func (s *server) getFile(ctx context.Context, in *getFileInput) (*huma.StreamResponse, error) {
	if _, err := s.store.Attempt(ctx, in.ID); err != nil {
		return nil, err
	}
	files, err := s.store.Files(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(files, func(f job.StoredFile) bool { return f.Name == in.Name })
	if i < 0 {
		return nil, store.NotFound("file " + in.Name)
	}
	return &huma.StreamResponse{Body: func(response huma.Context) {
		response.SetHeader("Content-Type", "text/plain; charset=utf-8")
		response.SetHeader(api.NextOffsetHeader, strconv.FormatInt(files[i].Size, 10))
		if err := s.store.CopyFile(ctx, response.BodyWriter(), in.ID, files[i], in.Offset); err != nil {
			abort(err)
		}
	}}, nil
}

type countCrashesInput struct {
	By string `query:"by" enum:"config,traits,fingerprint" doc:"What to count by, beside the node; config unless set"`
	fleet.CrashFilter
}

func (s *server) countCrashes(ctx context.Context, in *countCrashesInput) (api.List[fleet.CrashCount], error) {
	counts, err := s.store.Crashes(ctx, in.CrashFilter, store.CrashAxis(in.By))
	return unpaged(counts), err
}

func (s *server) groupCrashes(ctx context.Context, in *listAttemptsInput) (api.List[fleet.CrashGroup], error) {
	groups, err := s.store.CrashGroups(ctx, in.CrashFilter, in.Limit)
	return unpaged(groups), err
}
