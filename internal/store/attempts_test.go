package store

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"gpusweep/internal/blame"
	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

// runJob takes a job through all the statements that run for every job, on one node or as a gang of two.
func runJob(ctx context.Context, t *testing.T, s *Store, view *View, asGang bool) {
	t.Helper()
	assignment := Assignment{Purpose: job.Work, Seats: []Seat{{Node: "a"}}}
	needs := job.Needs{}
	if asGang {
		roles := []job.Role{job.RoleAgg}
		assignment.Seats = []Seat{{Node: "a", Roles: roles}, {Node: "b", Roles: roles}}
		assignment.Hosts = []plan.Host{{Name: "a"}, {Name: "b"}}
		needs.Gang = &job.GangNeeds{}
	}
	testrig.Check(t, s.db.QueryRow(ctx, `
		INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, canary, family,
			priority, turn)
		SELECT 1, '', '', '', 'work', point, $1, '{}', '', false, '', 0, 0 FROM jobs WHERE id = 1 RETURNING id`,
		needs).Scan(&assignment.Job))

	var opened []Notice
	testrig.Check(t, s.LockPool(ctx, view, func(p *Pass) (err error) {
		if _, err := p.Nodes(ctx); err != nil {
			return err
		}
		opened, err = p.Assign(ctx, []Assignment{assignment})
		return err
	}))
	for _, n := range opened {
		claim, err := s.ReadClaim(ctx, n.Node, n.Attempt)
		testrig.Check(t, err)
		testrig.Check(t, s.Grant(ctx, claim, "token", &plan.Plan{}))
		_, err = s.Renew(ctx, Heartbeat{Node: n.Node, Labels: []string{"p"}})
		testrig.Check(t, err)
	}
	for _, n := range opened {
		end := fmt.Appendf(nil, `{"at": %q, "stage": "workload", "empty": true,`+
			`"end": {"state": "succeeded", "measurement": {"metrics": {}}}}`+"\n", time.Now().Format(time.RFC3339))
		_, err := s.Ingest(ctx, Chunk{Node: n.Node, Attempt: n.Attempt, File: journal.Agent, Data: end})
		testrig.Check(t, err)
	}
	done, err := s.Job(ctx, assignment.Job)
	testrig.Check(t, err)
	if done.State != job.Succeeded || done.Attempts[0].Open {
		t.Fatalf("the job is %s, with %+v", done.State, done.Attempts)
	}
}

// Postgres keeps a statement's plan until it next analyses the tables, however much they grow meanwhile.
func TestRunningAJobDoesNotReadThePastAttempts(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), storeWithTwoNodes(t)
	s.JudgeGang = func(g *job.Gang) blame.Judgement { return blame.Judge(g, failure.BuiltIn()) }
	config := s.db.Config()
	config.MaxConns = 1 // plans and counters belong to a connection
	s.db.Close()
	var err error
	s.db, err = pgxpool.NewWithConfig(ctx, config)
	testrig.Check(t, err)
	testrig.Check(t, exec(ctx, s.db, `
		ALTER TABLE attempts SET (autovacuum_enabled = false); ALTER TABLE loads SET (autovacuum_enabled = false)`))

	view := NewView("p")
	for i := range 8 {
		runJob(ctx, t, s, view, i%2 == 0)
	}
	testrig.Check(t, exec(ctx, s.db, `
		WITH old AS (INSERT INTO attempts (node, open) SELECT 'a', false FROM generate_series(1, 5000) RETURNING id)
		INSERT INTO loads (attempt_id, job_id, node, purpose, state, ended_at)
		SELECT id, 1, 'a', 'work', 'succeeded', now() FROM old;
		UPDATE loads SET changed = NULL`))
	rowsRead := func() (rows int) {
		testrig.Check(t, exec(ctx, s.db, `SELECT pg_stat_force_next_flush()`))
		testrig.Check(t, s.db.QueryRow(ctx, `
			SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables WHERE relname IN ('attempts', 'loads')`,
		).Scan(&rows))
		return rows
	}
	for _, asGang := range []bool{false, true} {
		before := rowsRead()
		runJob(ctx, t, s, view, asGang)
		if rows := rowsRead() - before; rows == 0 || rows > 500 {
			t.Errorf("with 5,000 past attempts, a job read %d rows; as a gang: %t", rows, asGang)
		}
	}
}
