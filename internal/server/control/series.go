package control

import (
	"context"
	"time"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

const (
	// seriesInterval is how long a new result may take to reach the Results page.
	seriesInterval = 2 * time.Second
	// seriesBatch is how many results one transaction files.
	seriesBatch = 500
	// seriesBatchesPerPass keeps a pass short when a great many results arrive at once.
	seriesBatchesPerPass = 20
)

// fileResults is one pass of the series loop. It files new results under their series,
// apart from the transaction that stores them, so that no job waits for it.
func (c *Controller) fileResults(ctx context.Context) error {
	for range seriesBatchesPerPass {
		unfiled, err := c.store.UnfiledResults(ctx, seriesBatch)
		if err != nil {
			return err
		}
		if len(unfiled) == 0 {
			return nil
		}
		seriesByResult := map[int64]job.Series{}
		for i := range unfiled {
			seriesByResult[unfiled[i].ID] = analysis.SeriesOf(&unfiled[i])
		}
		if err := c.store.FileResults(ctx, seriesByResult); err != nil {
			return err
		}
		if len(unfiled) < seriesBatch {
			return nil
		}
	}
	return nil
}
