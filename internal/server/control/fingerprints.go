package control

import (
	"context"

	"gpusweep/internal/failure"
	"gpusweep/internal/job"
)

// fingerprintBatch is how many stored failures one pass gives a fingerprint, which takes a few seconds.
const fingerprintBatch = 1000

// fillFingerprints is one pass over the failures that an earlier release stored, the latest first.
func (c *Controller) fillFingerprints(ctx context.Context) error {
	return c.store.FillFingerprints(ctx, fingerprintBatch, func(f *job.Failure) string {
		return failure.Fingerprint(f.DecidingText())
	})
}
