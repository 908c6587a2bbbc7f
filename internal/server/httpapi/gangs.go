package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

func (s *server) gangRoutes() {
	route(s, operation(access.Viewer, "GET /gangs", "list-gangs", "List the latest gangs of multi-node jobs"), s.listGangs)
	route(s, operation(access.Viewer, "GET /gangs/{id}", "get-gang", "Get a gang with its members and its verdict"),
		s.getGang)
}

type listGangsInput struct {
	Job   jobParam `query:"job" doc:"Only the gangs that have run this job"`
	Limit int      `query:"limit" default:"50" minimum:"1" maximum:"5000" doc:"The most items to return"`
}

func (s *server) listGangs(ctx context.Context, in *listGangsInput) (api.List[job.Gang], error) {
	gangs, err := s.store.Gangs(ctx, in.Job.ID, in.Limit)
	if err == nil && len(gangs) == 0 {
		err = s.checkFilter(ctx, store.JobFilter{Job: in.Job.ID})
	}
	return unpaged(gangs), err
}

type gangParam struct{ job.GangID }

type gangPath struct {
	Gang gangParam `path:"id" doc:"The id of the gang"`
}

func (s *server) getGang(ctx context.Context, in *gangPath) (*job.Gang, error) {
	return s.store.Gang(ctx, in.Gang.GangID)
}
