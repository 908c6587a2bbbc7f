package store

import (
	"context"
	"fmt"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// awaitsItsServer returns the condition on some jobs that a job's server is loaded, or is being loaded, by an
// attempt that is expected to ask for further loads. It spells the server's name as job.Demand does.
func awaitsItsServer(jobs string) string {
	return fmt.Sprintf(`%[1]s.server <> '' AND (
		SELECT count(*) > 0 FROM attempts a WHERE a.serves = 's' || %[1]s.sweep_id || '/' || %[1]s.server AND a.serves <> ''
			AND a.open AND a.state <> 'lost' AND (SELECT online FROM nodes WHERE name = a.node))`, jobs)
}

// waitingForServer is the rest of a query on the jobs j that could be the next load of attempt $1. It leaves
// out those that have failed on the attempt's hosts, since trying the same ones again would prove nothing.
const waitingForServer = `
	FROM jobs j WHERE (j.sweep_id, j.server) = (SELECT sweep_id, server FROM jobs WHERE id = (SELECT job_id FROM attempts WHERE id = $1))
		AND j.server <> '' AND j.purpose = 'work' AND ` + isDue + ` AND NOT EXISTS (
			SELECT FROM attempts failed, attempts own
			WHERE failed.job_id = j.id AND failed.state = 'failed' AND NOT failed.void AND own.id = $1
				AND (failed.node = own.node OR failed.node IN (SELECT node FROM attempts WHERE gang = own.gang)))`

// NextLoad returns the job that an attempt's server should take next, or nil. That is the lowest
// concurrency, since a higher one is likelier to bring the server down.
func (s *Store) NextLoad(ctx context.Context, id job.AttemptID) (*job.Job, error) {
	found, err := collect(ctx, s.db, jobFields, `SELECT `+jobColumns+waitingForServer+` ORDER BY j.conc, j.id LIMIT 1`, id)
	if err != nil {
		return nil, fmt.Errorf("looking for the next load of attempt %s: %w", id, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return &found[0], nil
}

// EarlierLoads returns the loads that an attempt ran before its latest, each as the attempt then stood.
func (s *Store) EarlierLoads(ctx context.Context, id job.AttemptID) ([]job.Attempt, error) {
	return attempts(ctx, s.db, `WHERE part_of = $1 ORDER BY seq`, id)
}

// StartLoad gives an attempt whose load has ended its next job, along with the other
// members of its gang. It fails with ErrStale if the attempt or the job has changed.
func (s *Store) StartLoad(ctx context.Context, c *Claim, next job.ID, p *plan.Plan) error {
	return s.inTransaction(ctx, func(tx *txn) error {
		a, err := lockUnchanged(ctx, tx, c)
		if err != nil {
			return err
		}
		if err := checkGangIsWhole(ctx, tx, a); err != nil {
			return err
		}
		tag, err := tx.Exec(ctx, moveJobs(job.Start, `id = $1`, `reason = ''`), next)
		if err != nil {
			return fmt.Errorf("starting %s: %w", next, err)
		}
		if tag.RowsAffected() == 0 {
			return ErrStale
		}
		moveOn(tx, a, next, p)
		if a.jobState == job.Succeeded {
			return nil
		}
		return settle(ctx, tx, a.Job) // it may have been cancelled and then retried
	})
}

// checkGangIsWhole fails with ErrStale unless all the other members of an attempt's gang are running.
func checkGangIsWhole(ctx context.Context, tx *txn, head *lockedAttempt) error {
	if head.Member == nil {
		return nil
	}
	found, err := gangs(ctx, tx, `a.gang = $1`, head.gang())
	if err != nil {
		return err
	}
	if !found[0].ReadyForLoad() {
		return ErrStale
	}
	return nil
}

// moveOn points the rows of an attempt, and of its gang, at another job. It keeps what each
// was as a closed row, in its old place in the node's history. So nothing that reads attempts needs to
// know of shared servers: every job has attempts of its own, and a pass counts for every member.
func moveOn(tx *txn, a *lockedAttempt, next job.ID, p *plan.Plan) {
	move := moveAttempts(job.StartNextLoad, `a.id = old.id`,
		`seq = DEFAULT`, `job_id = $2`, `unwanted = false`, `stages = '[]'`, `progress = NULL`, `throughput = 0`, `action = ''`,
		`created_at = clock_timestamp()`, `ended_at = NULL`,
		`plan = CASE WHEN a.id = $1 THEN $3::json ELSE a.plan END`, `load = CASE WHEN a.id = $1 THEN $4::int ELSE 0 END`)
	tx.later(`
		WITH old AS MATERIALIZED (
			SELECT * FROM attempts WHERE id = $1 UNION ALL SELECT * FROM attempts WHERE gang = $5 AND part_of IS NULL AND id <> $1),
		moved AS (`+fromOld(move)+` RETURNING a.id),
		kept AS (
			INSERT INTO attempts (seq, part_of, job_id, node, purpose, state, open, plan, simulated, stages, throughput,
				load, gang, member, follows, created_at, ended_at) OVERRIDING SYSTEM VALUE
			SELECT seq, id, job_id, node, purpose, $6, false, CASE WHEN id = $1 THEN plan END, simulated, stages, throughput,
				load, gang, member, follows, created_at, coalesce(ended_at, clock_timestamp())
			FROM old WHERE id IN (SELECT id FROM moved) RETURNING node, stages, follows, ended_at - created_at AS took),
		passed AS (
			INSERT INTO tallies (node, traits, class, attempts, seconds)
			SELECT node, $7, '', 1, extract(epoch FROM took) FROM kept WHERE follows AND $6 = 'succeeded' `+addToTally+`)
		INSERT INTO stage_tallies (node, stage, count, seconds)
		SELECT node, stage, count(*), coalesce(sum(seconds), 0) FROM kept, jsonb_to_recordset(stages) s (stage text, seconds float8)
		WHERE stage = ANY($8) GROUP BY node, stage `+addToStageTally,
		a.ID, next, p, p.SharedServer.Number, a.gang(), a.State, a.traits, job.Stages)
}

// fromOld has an UPDATE of moveAttempts read the rows named old.
func fromOld(update string) string {
	return strings.Replace(update, " WHERE (", " FROM old WHERE (", 1)
}

// EndLoads notes that an attempt will run no further load. Its server's other
// jobs may then start elsewhere, and its gang stops. It can fail with ErrStale.
func (s *Store) EndLoads(ctx context.Context, c *Claim) error {
	return s.inTransaction(ctx, func(tx *txn) error {
		a, err := lockUnchanged(ctx, tx, c)
		if err != nil {
			return err
		}
		a.stopServing(tx)
		return a.settleGang(ctx, tx)
	})
}

func (a *lockedAttempt) stopServing(tx *txn) {
	if a.serving {
		a.serving = false
		tx.later(`UPDATE attempts SET serves = '' WHERE id = $1`, a.ID)
	}
}
