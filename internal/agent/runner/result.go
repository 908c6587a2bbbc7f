package runner

import (
	"errors"
	"fmt"

	"gpusweep/internal/replay"
	"gpusweep/internal/results"
)

// accept checks a result, and takes it as the attempt's measurement. Every driver's result comes through here.
func (r *run) accept(result results.Result) error {
	measurement, err := results.Measure(result)
	if err != nil {
		return err
	}
	measurement.Environment = r.measurement.Environment
	r.measurement = measurement
	return nil
}

// metered adds the energy figures to a result, accepts it, and writes its file.
func (r *run) metered(result results.Result) error {
	if err := result.SetPower(r.meter.power(r.plan.Point.GPUs())); err != nil {
		r.logf("the result has no energy figures: %v", errors.Join(err, r.meter.err))
	}
	if err := r.accept(result); err != nil {
		return err
	}
	if err := replay.WriteResult(r.artifactDir(), r.measurement.Metrics); err != nil {
		return fmt.Errorf("writing the result: %w", err)
	}
	return nil
}
