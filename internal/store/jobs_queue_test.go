package store

import (
	"testing"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// Postgres keeps a statement's plan until it next analyses the table, which can be long after a large submission.
func TestPassThatWasPlannedForFewJobsDoesNotReadThemAll(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), storeWithTwoNodes(t)
	testrig.Check(t,
		exec(ctx, s.db, `UPDATE nodes SET labels = '{""}'; UPDATE jobs SET state = 'succeeded', ended_at = now(); ANALYZE`))
	window := Window{Runners: []string{""}, Traits: job.TraitSets(), Depth: 3, Nodes: []string{"a"}}
	testrig.Check(t, s.LockPool(ctx, NewView("p"), func(p *Pass) error {
		read := func() {
			_, err := p.Evidence(ctx)
			testrig.Check(t, err)
			_, err = p.Queue(ctx, window)
			testrig.Check(t, err)
		}
		read()
		testrig.Check(t, exec(ctx, p.tx, `
			INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, canary, family, priority,
				turn)
			SELECT 1, '', '', '', 'work', point, '{}', '{}', '', false, '', 0, i FROM jobs, generate_series(1, 1000) i`))
		rowsRead := func() (rows int) {
			const query = `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'jobs'`
			testrig.Check(t, p.tx.QueryRow(ctx, query).Scan(&rows))
			return rows
		}

		before := rowsRead()
		read()
		if rows := rowsRead() - before; rows < window.Depth || rows > 100 {
			t.Errorf("a pass read %d of 1,000 jobs", rows)
		}
		return nil
	}))
}

func TestAHeldArmOffersItsLowestRate(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), storeWithTwoNodes(t)
	testrig.Check(t, exec(ctx, s.db, `
		INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, canary, family, priority,
			turn)
		SELECT 1, '', '', 'held', 'work', jsonb_build_object('runner', 'r', 'image', '', 'conc', 0, 'rate', rate),
			'{}', '{}', '', false, '', 0, 0
		FROM unnest(ARRAY[9, 2.5, 10]) rate`))
	window := Window{
		Runners: []string{"r"}, Traits: job.TraitSets(), Depth: 3, Nodes: []string{"a"},
		Holds: []fleet.Hold{{Kind: fleet.OfArm, Subject: "held"}},
	}
	testrig.Check(t, s.LockPool(ctx, NewView("p"), func(p *Pass) error {
		queue, err := p.Queue(ctx, window)
		if len(queue) != 1 || queue[0].Level != 2.5 {
			t.Errorf("the queue is %+v", queue)
		}
		return err
	}))
}
