package control

import (
	"context"
	"slices"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// Baselines returns the latest published results that some results could be compared with, and reads no others.
// It leaves out those of one sweep, unless that is 0.
func (c *Controller) Baselines(ctx context.Context, measured []job.Result, except job.SweepID) ([]job.Result, error) {
	// These are read first, so that a result which is being filed is found twice, and never missed.
	unfiled, err := c.store.UnfiledPublished(ctx, except)
	if err != nil {
		return nil, err
	}
	kinds, err := c.store.SeriesKinds(ctx)
	if err != nil {
		return nil, err
	}
	for i := range unfiled {
		kinds = append(kinds, analysis.SeriesOf(&unfiled[i]))
	}
	keys := analysis.BaselineKeys(measured, kinds)
	published, err := c.store.LatestPublished(ctx, keys, except)
	if err != nil {
		return nil, err
	}
	for _, r := range unfiled {
		_, wanted := slices.BinarySearch(keys, analysis.SeriesOf(&r).Key)
		if wanted && !slices.ContainsFunc(published, func(filed job.Result) bool { return filed.ID == r.ID }) {
			published = append(published, r)
		}
	}
	return analysis.Latest(published), nil
}
