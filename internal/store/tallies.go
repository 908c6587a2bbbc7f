package store

import "context"

// A StageTotal sums one stage over a pool's attempts.
type StageTotal struct {
	Pool, Stage string
	Count       uint64
	Seconds     float64
}

// StageTotals returns them all.
func (s *Store) StageTotals(ctx context.Context) ([]StageTotal, error) {
	return queryRows[StageTotal](ctx, s.db, `
		SELECT pool, stage, sum(count)::bigint AS count, sum(seconds) AS seconds
		FROM stage_tallies JOIN nodes ON name = node GROUP BY 1, 2`)
}

// tallyEnded returns the statement that adds to their nodes' totals those loads of a table
// named ended that meet a condition. Its first argument stands for their traits.
func tallyEnded(traits, where string) string {
	return `
		INSERT INTO tallies (node, traits, class, attempts, seconds)
		SELECT node, ` + traits + `, class, 1, extract(epoch FROM ended_at - created_at) FROM ended l
		WHERE ` + weighed + ` AND ` + where + `
		ON CONFLICT (node, traits, class) DO UPDATE
		SET attempts = tallies.attempts + 1, seconds = tallies.seconds + excluded.seconds`
}

// tallyStages returns the statement that adds the stages of a table of loads to their nodes' totals.
// Its second argument stands for the stages that are counted.
func tallyStages(loads, known string) string {
	return `
		INSERT INTO stage_tallies (node, stage, count, seconds)
		SELECT node, stage, count(*), coalesce(sum(seconds), 0)
		FROM ` + loads + `, jsonb_to_recordset(stages) s (stage text, seconds float8)
		WHERE stage = ANY(` + known + `) GROUP BY node, stage
		ON CONFLICT (node, stage) DO UPDATE
		SET count = stage_tallies.count + excluded.count, seconds = stage_tallies.seconds + excluded.seconds`
}
