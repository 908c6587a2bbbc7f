package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/fleet"
)

func (s *server) poolRoutes() {
	route(s, operation(access.Viewer, "GET /pools", "list-pools", "List pools with their holds and outages"), s.listPools)
	route(s, operation(access.Operator, "PUT /pools/{name}/reference", "set-reference", "Name a pool's reference job"),
		s.setReference)
	route(s, operation(access.Operator, "POST /pools/{name}/resume", "resume-pool", "End a pool's pause or incident"),
		s.resumePool)
}

func (s *server) listPools(ctx context.Context, _ *noInput) (api.List[fleet.Pool], error) {
	pools, err := s.store.Pools(ctx)
	return unpaged(pools), err
}

func (s *server) setReference(ctx context.Context, in *namedWith[api.Reference]) (*fleet.Pool, error) {
	audit(ctx, "to %s", in.Body.Job)
	return s.control.SetReference(ctx, in.Name, in.Body.Job)
}

func (s *server) resumePool(ctx context.Context, in *namedWith[fleet.Order]) (*fleet.Pool, error) {
	return s.control.Resume(ctx, in.Name, signed(ctx, in.Body))
}
