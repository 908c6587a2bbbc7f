package runner

import (
	"context"
	"fmt"
	"slices"

	"gpusweep/internal/plan"
)

// startSidecars is the stage that starts what the server depends on, such as a KV store.
func (r *run) startSidecars(ctx context.Context) error {
	before, _ := splitSidecars(r.plan.Sidecars)
	return r.startAll(ctx, before)
}

// startServer is the stage that starts the server, and then what depends on it, such as a router.
func (r *run) startServer(ctx context.Context) error {
	if err := r.startAll(ctx, []plan.Process{r.plan.Server}); err != nil {
		return err
	}
	url, err := r.expand(ctx, r.plan.Workload.EngineURL)
	if err != nil {
		return err
	}
	r.measurement.Environment.Engine = engineVersion(ctx, url, r.plan.Workload.Telemetry)
	_, after := splitSidecars(r.plan.Sidecars)
	return r.startAll(ctx, after)
}

// splitSidecars separates those that start before the server from those that start after it.
func splitSidecars(sidecars []plan.Process) (before, after []plan.Process) {
	for _, p := range sidecars {
		if p.AfterServer {
			after = append(after, p)
		} else {
			before = append(before, p)
		}
	}
	return before, after
}

// startAll starts processes together and waits until each is ready.
func (r *run) startAll(ctx context.Context, processes []plan.Process) error {
	var started []*service
	for _, p := range processes {
		s, err := r.start(ctx, p)
		if err != nil {
			return fmt.Errorf("starting the %s: %w", p.Name, err)
		}
		started = append(started, s)
	}
	for _, s := range started {
		if err := s.await(ctx); err != nil {
			return err
		}
		r.logf("the %s is ready", s.name)
	}
	return nil
}

// stopServices stops each service before those that it depends on.
func (r *run) stopServices() {
	for _, s := range slices.Backward(r.services) {
		s.stop()
	}
}
