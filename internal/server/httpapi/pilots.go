package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/scheduler"
)

func (s *server) pilotRoutes() {
	route(s, operation(access.Viewer, "GET /pilots/wanted", "want-pilots", "Say which Slurm pilots there is work for"),
		s.wantPilots)
	route(s, operation(access.Launcher, "PUT /pools/{name}/pilots/{job}", "admit-pilot", "Make a pilot's credential"),
		s.admitPilot)
	route(s, operation(access.Launcher, "DELETE /pools/{name}/pilots/{job}", "dismiss-pilot",
		"Revoke a pilot's credential"), s.dismissPilot)
}

func (s *server) wantPilots(ctx context.Context, in *api.Offer) (api.Wanted, error) {
	wanted, err := s.control.WantedPilots(ctx, scheduler.Offer(*in))
	return api.Wanted(wanted), err
}

// A PilotPath names a pilot by its pool and Slurm job.
type PilotPath struct {
	Pool string `path:"name" doc:"The name of the pool"`
	Job  string `path:"job" pattern:"^[0-9]{1,20}([.][A-Za-z0-9_.-]{1,253})?$" doc:"The Slurm job's id, followed by a dot and the host in a gang's allocation"`
}

// checkScope keeps a launcher to its own pool.
func (p PilotPath) checkScope(ctx context.Context) error {
	if t := access.Caller(ctx); t != nil && t.Role == access.Launcher && t.Scope != p.Pool {
		return access.Denied("the token is for the pilots of " + t.Scope)
	}
	return nil
}

type admitPilotInput struct {
	PilotPath
	Body api.PilotHost
}

func (s *server) admitPilot(ctx context.Context, in *admitPilotInput) (*access.Issued, error) {
	if err := in.checkScope(ctx); err != nil {
		return nil, err
	}
	audit(ctx, "on %s", in.Body.Host)
	return s.control.AdmitPilot(ctx, in.Pool, in.Job, in.Body.Host)
}

func (s *server) dismissPilot(ctx context.Context, in *PilotPath) (struct{}, error) {
	if err := in.checkScope(ctx); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, s.control.DismissPilot(ctx, in.Pool, in.Job)
}
