package store

import (
	"context"
	"fmt"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

// A lockedAttempt is an attempt that a transaction may change, with the little
// that it needs of the attempt's job. It holds the locks of both, unless it is from lockAttemptAlone.
type lockedAttempt struct {
	job.Attempt
	// claimed says that the node has been given the plan.
	claimed bool
	pool    string
	// serving says that the attempt may run further jobs on its server.
	serving bool
	// gangPhase is empty unless the attempt is a member of a gang.
	gangPhase job.GangPhase
	isHead    bool

	jobState   job.State
	jobPurpose job.Purpose
	traits     string
}

// isProbe reports whether the attempt only borrows its job, to test a node.
func (a *lockedAttempt) isProbe() bool { return a.Purpose != a.jobPurpose }

func noSuchAttempt(name string, id job.AttemptID) error {
	return NotFound(fmt.Sprintf("attempt %s on %s", id, name))
}

// lockJobOfAttempt waits for the lock on the job of attempt $1.
const lockJobOfAttempt = `SELECT id FROM jobs WHERE id = (SELECT job_id FROM attempts WHERE id = $1) FOR NO KEY UPDATE`

// lockAttempt locks an attempt and its job, provided that the attempt is the node's own.
func lockAttempt(ctx context.Context, tx *txn, name string, id job.AttemptID) (*lockedAttempt, error) {
	if !isAttemptID(id) {
		return nil, noSuchAttempt(name, id)
	}
	var locked job.ID
	tx.scanLater(&locked, lockJobOfAttempt, id)
	a, err := readLocked(ctx, tx, name, id)
	if err != nil || a.Job == locked {
		return a, err
	}
	// The attempt moved on to another job while we waited for the lock of the last. Now it cannot.
	tx.later(lockJobOfAttempt, id)
	return readLocked(ctx, tx, name, id)
}

// lockAttemptAlone leaves the job unlocked. The transaction must then change nothing but the attempt's progress and files.
func lockAttemptAlone(ctx context.Context, tx *txn, name string, id job.AttemptID) (*lockedAttempt, error) {
	if !isAttemptID(id) {
		return nil, noSuchAttempt(name, id)
	}
	return readLocked(ctx, tx, name, id)
}

func readLocked(ctx context.Context, tx *txn, name string, id job.AttemptID) (*lockedAttempt, error) {
	fields := func(a *lockedAttempt) []any {
		return append(attemptFields(&a.Attempt), &a.claimed, &a.pool, &a.serving, &a.gangPhase, &a.isHead, &a.jobState, &a.jobPurpose, &a.traits)
	}
	found, err := collect(ctx, tx, fields, `
		SELECT `+attemptColumns+`, a.plan IS NOT NULL, (SELECT pool FROM nodes WHERE name = $2), a.serves <> '',
			coalesce((SELECT phase FROM gangs WHERE id = a.gang), ''),
			coalesce(a.member -> 'index' = j.needs -> 'gang' -> 'head', false), j.state, j.purpose, j.traits
		FROM (SELECT * FROM attempts WHERE id = $1 AND node = $2 FOR NO KEY UPDATE) a JOIN jobs j ON j.id = a.job_id`, id, name)
	if err != nil {
		return nil, fmt.Errorf("locking attempt %s: %w", id, err)
	}
	if len(found) == 0 {
		return nil, noSuchAttempt(name, id)
	}
	return &found[0], nil
}

// The clauses that add a row to a node's running totals.
const (
	addToTally = `
		ON CONFLICT (node, traits, class) DO UPDATE SET attempts = tallies.attempts + 1, seconds = tallies.seconds + excluded.seconds`
	addToStageTally = `
		ON CONFLICT (node, stage) DO UPDATE SET count = stage_tallies.count + excluded.count, seconds = stage_tallies.seconds + excluded.seconds`
)

// tallyEnded returns the statement that counts the attempts of a table named ended. The argument stands for their traits.
func tallyEnded(traits string) string {
	return `
		INSERT INTO tallies (node, traits, class, attempts, seconds)
		SELECT node, ` + traits + `, class, 1, extract(epoch FROM ended_at - created_at) FROM ended
		WHERE state <> 'cancelled' AND action <> 'none' AND purpose NOT IN ('diagnosis', 'bisection')` + addToTally
}

// end records how the attempt turned out, and counts it in its node's totals.
// The attempt keeps its node until it is closed.
func (a *lockedAttempt) end(tx *txn, t job.Transition[job.AttemptState], end *journal.End) {
	var failure *job.Failure
	var finding job.Finding
	var throughput float64
	switch t.To {
	case job.AttemptFailed:
		failure = end.Failure
		finding = failure.Finding
	case job.AttemptSucceeded:
		throughput = end.Measurement.Summary.ThroughputPerGPU
	}
	if a.Member != nil && t.To != job.AttemptSucceeded {
		// What a member saw is kept for its gang's verdict. Until then, it is held against nobody.
		failure = end.Failure
		finding = job.Finding{Action: job.NoAction}
	}
	move := moveAttempts(t, `id = $1`,
		`failure = $2`, `class = $3`, `action = $4`, `throughput = $5`, `reason = $6`, `fingerprint = $8`,
		`progress = NULL`, `ended_at = clock_timestamp()`)
	tx.later(`WITH ended AS (`+move+` RETURNING node, purpose, state, class, action, created_at, ended_at) `+tallyEnded("$7"),
		a.ID, failure, Clean(finding.Class), Clean(string(finding.Action)), throughput, Clean(end.Reason), a.traits,
		Clean(finding.Fingerprint))
	t.Apply(&a.State)
}

// move takes the attempt through a transition, if its state allows that.
func (a *lockedAttempt) move(tx *txn, t job.Transition[job.AttemptState]) {
	if t.Apply(&a.State) {
		tx.later(moveAttempts(t, `id = $1`), a.ID)
	}
}

// close frees the node of an attempt that nothing more will be heard of, and
// adds its stages to the node's totals. The caller must then settle it.
func (a *lockedAttempt) close(tx *txn) {
	a.Open = false
	tx.later(`
		WITH closed AS (UPDATE attempts SET open = false, ended_at = coalesce(ended_at, now()), stages = $2 WHERE id = $1)
		INSERT INTO stage_tallies (node, stage, count, seconds)
		SELECT $3, stage, count(*), coalesce(sum(seconds), 0) FROM jsonb_to_recordset($2) s (stage text, seconds float8)
		WHERE stage = ANY($4) GROUP BY stage`+addToStageTally,
		a.ID, a.Stages, a.Node, job.Stages)
}

// settle works out what a change to the attempt means for its job, and for its gang.
func (a *lockedAttempt) settle(ctx context.Context, tx *txn) error {
	switch {
	case a.Member != nil:
		return a.settleGang(ctx, tx)
	case a.jobState == job.Succeeded:
		return nil
	}
	return settle(ctx, tx, a.Job)
}
