package store

import "context"

// A Backlog is the unfinished jobs of one runner label.
type Backlog struct {
	Runner          string
	Queued, Running int
	// Wait is how many seconds the oldest queued job has waited.
	Wait float64
}

// Backlogs returns the backlog of every runner that has one.
func (s *Store) Backlogs(ctx context.Context) ([]Backlog, error) {
	return collect(ctx, s.db, func(b *Backlog) []any { return []any{&b.Runner, &b.Queued, &b.Running, &b.Wait} }, `
		SELECT runner, count(queued_at), count(*) - count(queued_at), coalesce(extract(epoch FROM now() - min(queued_at)), 0)
		FROM (
			SELECT runner, queued_at FROM jobs WHERE state = 'queued'
			UNION ALL SELECT runner, NULL FROM jobs WHERE state = 'running' AND id IN (SELECT job_id FROM attempts WHERE open)) unfinished
		GROUP BY runner ORDER BY runner`)
}

// A StageTotal sums one stage over a pool's attempts.
type StageTotal struct {
	Pool, Stage string
	Count       uint64
	Seconds     float64
}

// StageTotals returns them all.
func (s *Store) StageTotals(ctx context.Context) ([]StageTotal, error) {
	return collect(ctx, s.db, func(t *StageTotal) []any { return []any{&t.Pool, &t.Stage, &t.Count, &t.Seconds} },
		`SELECT pool, stage, sum(count)::bigint, sum(seconds) FROM stage_tallies JOIN nodes ON name = node GROUP BY 1, 2`)
}
