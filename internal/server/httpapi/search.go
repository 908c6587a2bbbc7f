package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
)

func (s *server) searchRoutes() {
	route(s, operation(access.Viewer, "GET /sweeps/{id}/search", "get-search", "Say what a sweep's search has found"),
		s.getSearch)
	route(s, operation(access.Viewer, "GET /sweeps/{id}/best", "rank-arms", "Rank a sweep's arms at an interactivity"),
		s.rankArms)
}

func (s *server) getSearch(ctx context.Context, in *sweepPath) (*api.Search, error) {
	return s.control.Search(ctx, in.Sweep.SweepID)
}

type rankArmsInput struct {
	Sweep         sweepParam `path:"id" doc:"The id of the sweep, such as s12"`
	Interactivity float64    `query:"interactivity" required:"true" exclusiveMinimum:"0" doc:"Output tokens per second per user"`
}

func (s *server) rankArms(ctx context.Context, in *rankArmsInput) (api.List[analysis.ArmRanking], error) {
	found, err := s.headlinesOf(ctx, in.Sweep.SweepID)
	return api.List[analysis.ArmRanking]{Items: analysis.RankArms(found, in.Interactivity)}, err
}
