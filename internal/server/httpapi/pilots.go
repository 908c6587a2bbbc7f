package httpapi

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/scheduler"
)

// A PilotPath names a pilot by its pool and Slurm job.
type PilotPath struct {
	Pool string `path:"name"`
	Job  string `path:"job" pattern:"^[0-9]{1,20}$"`
}

func (p PilotPath) check(ctx context.Context) error {
	if t := access.Caller(ctx); t != nil && t.Role == access.Launcher && t.Scope != p.Pool {
		return access.Denied("the token is for the pilots of " + t.Scope)
	}
	return nil
}

func (s *server) pilotRoutes(router huma.API) {
	route(router, http.MethodGet, "/pilots/wanted", "want-pilots", "Say which Slurm pilots there is work for", func(ctx context.Context, in *api.Offer) (api.Wanted, error) {
		wanted, err := s.store.Pilots(ctx, scheduler.Offer(*in), s.control.Policy)
		return api.Wanted(wanted), err
	})
	route(router, http.MethodPut, "/pools/{name}/pilots/{job}", "admit-pilot", "Make a pilot's credential", func(ctx context.Context, in *struct {
		PilotPath
		Body api.PilotHost
	},
	) (*access.Issued, error) {
		if err := in.check(ctx); err != nil {
			return nil, err
		}
		audit(ctx, "on %s", in.Body.Host)
		return s.control.AdmitPilot(ctx, in.Pool, in.Job, in.Body.Host)
	})
	route(router, http.MethodDelete, "/pools/{name}/pilots/{job}", "dismiss-pilot", "Revoke it", func(ctx context.Context, in *PilotPath) (struct{}, error) {
		if err := in.check(ctx); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, s.control.DismissPilot(ctx, in.Pool, in.Job)
	})
}
