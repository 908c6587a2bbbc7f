package control

import (
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

func TestOnlyTrustedResultsOfTheSameLaunchAreReused(t *testing.T) {
	f := newFixture(t, "a")
	f.submit("v1", 5)
	f.drain(allPass)
	f.sql(`UPDATE results SET provenance = jsonb_set(provenance, '{launch}', '"other"') WHERE job_id = 2`)
	f.sql(`UPDATE results SET provenance = provenance - 'launch' WHERE job_id = 3`)
	f.sql(`UPDATE results SET sandbox = 'process' WHERE job_id = 4`)
	// The later results of every point are flagged, so an earlier one has to be found behind them.
	f.submit("v1", 5)
	f.drain(allPass)
	f.sql(`UPDATE results SET warnings = '{doubt}' WHERE job_id BETWEEN 6 AND 9`)

	f.submitWith(request.Options{Reuse: true}, "v1", 5)
	for id, want := range map[job.ID]job.ID{11: 1, 12: 0, 13: 0, 14: 0, 15: 10} {
		var got job.ID
		if origin := f.job(id).Reuses; origin != nil {
			got = origin.Job
		}
		if got != want {
			t.Errorf("%s reuses the result of %s, want that of %s", id, got, want)
		}
	}
}
