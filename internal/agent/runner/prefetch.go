package runner

import (
	"context"
	"encoding/json"
	"fmt"

	"gpusweep/internal/plan"
)

// prefetch takes the place of every stage after the download, for `agent stage`. It fetches
// what the plan's server and installs would, so that a later run needs no network.
func (r *run) prefetch(ctx context.Context) error {
	for _, d := range r.plan.EngineDownloads {
		if err := r.fetch(ctx, d); err != nil {
			return fmt.Errorf("downloading %s: %w", d.Repo, err)
		}
	}
	for _, step := range r.plan.Prepare {
		if !step.Online {
			continue
		}
		if err := r.fetchWheels(ctx, step); err != nil {
			return err
		}
	}
	r.measurement.Metrics = json.RawMessage("{}") // a success must have some
	return nil
}

// fetchWheels saves the packages that a step would install, unless the image has no need of the step.
func (r *run) fetchWheels(ctx context.Context, step plan.Step) error {
	input := step.Input(r.plan.Point.Image)
	if r.canSkip(ctx, step) {
		return r.site.Record(input)
	}
	wheels := step.Wheels(plan.Literal(r.site.WheelsDir()))
	if wheels == nil {
		return fmt.Errorf("the step %q needs the network each time it runs; build it into the image", step.Name)
	}
	step.Unless = nil
	step.Commands = [][]string{wheels}
	if err := r.step(ctx, step); err != nil {
		return fmt.Errorf("fetching the %s: %w", input, err)
	}
	return r.site.Record(input)
}
