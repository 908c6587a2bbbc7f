package control

import (
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/submission"
)

func TestOnlyResultsThatWereLaunchedTheSameWayAreReused(t *testing.T) {
	f := newFixture(t, "a")
	f.submit("v1", 4)
	f.drain(allPass)
	// Job 1 is as this release ran it. Job 2 was launched otherwise by another release. Jobs 3 and 4 are from
	// the first release, which recorded no hash, and the plan of job 4 had a flag that today's lacks.
	f.sql(`UPDATE results SET provenance = jsonb_set(provenance, '{launch}', '"other"') WHERE job_id = 2`)
	f.sql(`UPDATE results SET provenance = provenance - 'launch' WHERE job_id IN (3, 4)`)
	f.sql(`UPDATE loads SET plan = (plan::jsonb - 'launch' #- '{workload,telemetry}')::json WHERE job_id IN (3, 4)`)
	f.sql(`UPDATE loads SET plan = jsonb_insert(plan::jsonb, '{member,processes,0,argv,1}', '"--old-default"')::json WHERE job_id = 4`)

	f.submitWith(submission.Options{Reuse: true}, "v1", 4)
	for earlier, want := range map[job.ID]bool{1: true, 2: false, 3: true, 4: false} {
		origin := f.job(earlier + 4).Reuses
		if reused := origin != nil && origin.Job == earlier; reused != want {
			t.Errorf("the result of %s is reused: %v, want %v", earlier, reused, want)
		}
	}
}
