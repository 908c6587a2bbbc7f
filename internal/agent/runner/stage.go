package runner

import (
	"context"
	"fmt"

	"gpusweep/internal/plan"
)

// stage fetches what the plan's server and installs would, so that a later run needs no network.
func (r *run) stage(ctx context.Context) error {
	for _, d := range r.plan.EngineDownloads {
		if err := r.fetch(ctx, d); err != nil {
			return fmt.Errorf("downloading %s: %w", d.Repo, err)
		}
	}
	for _, step := range r.plan.Prepare {
		if !step.Online {
			continue
		}
		input, wheels := step.Input(r.plan.Point.Image), step.Wheels(plan.Literal(r.site.wheelsDir()))
		if wheels == nil && (step.Unless == nil || !r.needless(ctx, step)) {
			return fmt.Errorf("the step %q needs the network each time it runs; build it into the image", step.Name)
		}
		step.Commands = [][]string{wheels}
		if err := r.step(ctx, step); err != nil {
			return fmt.Errorf("fetching the %s: %w", input, err)
		}
		if err := r.site.receipt(input); err != nil {
			return err
		}
	}
	return nil
}
