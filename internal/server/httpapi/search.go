package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
)

func (s *server) searchRoutes() {
	route(s, operation(access.Viewer, "GET /sweeps/{id}/search", "get-search", "Say what a sweep's search has found"),
		s.getSearch)
}

func (s *server) getSearch(ctx context.Context, in *sweepPath) (*api.Search, error) {
	return s.control.Search(ctx, in.Sweep.SweepID)
}
