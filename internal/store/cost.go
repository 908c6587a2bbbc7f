package store

import (
	"context"
	"fmt"
	"time"

	"gpusweep/internal/job"
)

// pastRunsPerConfig is how many of a config's latest results its estimates go by.
const pastRunsPerConfig = 60

// PastRuns returns the latest attempts that succeeded, of the configs of some jobs on their runners.
func (s *Store) PastRuns(ctx context.Context, jobs []job.Job) ([]job.PastRun, error) {
	var configs, runners []string
	listed := map[[2]string]bool{}
	for i := range jobs {
		pair := [2]string{jobs[i].Config, jobs[i].Point.Runner}
		if !listed[pair] {
			listed[pair] = true
			configs = append(configs, pair[0])
			runners = append(runners, pair[1])
		}
	}
	type row struct {
		job.PastRun
		Stages  []job.StageStart
		EndedAt *time.Time
	}
	rows, err := queryRows[row](ctx, s.db, `
		SELECT c.config, j.point, a.simulated, l.stages, l.ended_at,
			coalesce((r.provenance ->> 'shortened')::boolean, false) AS shortened
		FROM unnest($1::text[], $2::text[]) c (config, runner), LATERAL (
			SELECT id, point, purpose FROM jobs
			WHERE `+equalsInOrder("config", "c.config")+` AND `+equalsInOrder("runner", "c.runner")+`
				AND state = 'succeeded' AND reuses IS NULL
			ORDER BY config, runner, id DESC LIMIT $3) j,
		LATERAL (SELECT provenance FROM results WHERE job_id = j.id AND accepted`+byKey+`) r,
		LATERAL (SELECT * FROM loads WHERE job_id = j.id`+byKey+`) l`+withItsAttempt+`
		WHERE l.purpose = j.purpose AND l.state = 'succeeded' AND NOT l.secondary`,
		configs, runners, pastRunsPerConfig)
	if err != nil {
		return nil, fmt.Errorf("reading how long past jobs took: %w", err)
	}
	runs := make([]job.PastRun, len(rows))
	for i, r := range rows {
		runs[i] = r.PastRun
		runs[i].Spent = job.Attempt{Stages: r.Stages, EndedAt: r.EndedAt}.Spent()
	}
	return runs, nil
}

// GPUSecondsBetweenJobs sums the gaps in which a node went from one of a sweep's
// jobs to another that was queued, with nothing else in between.
func (s *Store) GPUSecondsBetweenJobs(ctx context.Context, id job.SweepID) (seconds float64, err error) {
	err = s.db.QueryRow(ctx, `
		SELECT coalesce(sum((j.needs ->> 'gpus')::int
			* greatest(extract(epoch FROM a.created_at - greatest(earlier.ended_at, j.queued_at)), 0)), 0)
		FROM jobs j JOIN loads a ON a.job_id = j.id AND a.purpose = j.purpose AND a.state <> 'withdrawn', LATERAL (
			SELECT job_id, ended_at FROM loads WHERE node = a.node AND seq < a.seq ORDER BY seq DESC LIMIT 1) earlier
		WHERE j.sweep_id = $1 AND earlier.ended_at IS NOT NULL AND (SELECT sweep_id FROM jobs WHERE id = earlier.job_id) = $1`,
		id).Scan(&seconds)
	if err != nil {
		return 0, fmt.Errorf("summing the gaps between the jobs of %s: %w", id, err)
	}
	return seconds, nil
}
