package store

import (
	"context"
	"fmt"

	"gpusweep/internal/job"
)

// gangStanding returns a gang with only what decides its phase, which is far quicker to read than all of it.
func gangStanding(ctx context.Context, q querier, id job.GangID) (*job.Gang, error) {
	type row struct {
		job.GangMember
		Phase job.GangPhase
		Head  int
	}
	rows, err := queryRows[row](ctx, q, `
		SELECT g.phase, g.head, a.id, a.node, l.state, a.open, a.shared_server <> '' AS serving,
			coalesce(a.status, '{}') AS status
		FROM attempts a JOIN gangs g ON g.id = a.gang`+withLatestLoad+`
		WHERE a.gang = $1 ORDER BY a.member -> 'index'`, id)
	if err != nil {
		return nil, fmt.Errorf("reading where gang %s stands: %w", id, err)
	}
	g := &job.Gang{ID: id, Members: make([]job.GangMember, len(rows))}
	for i, r := range rows {
		g.Phase = r.Phase
		g.Head = r.Head
		g.Members[i] = r.GangMember
	}
	return g, nil
}

// passBarrier moves a member's gang on, if the member was the last to reach a barrier.
//
// Members report at the same time, and would fill the connection pool if each waited for the job's lock.
// So each commits its report first, and only then looks at the others'. The last to commit sees them all.
// If the orchestrator dies in between, the member has no receipt and sends its report again.
func (s *Store) passBarrier(ctx context.Context, member *lockedAttempt) error {
	g, err := gangStanding(ctx, s.db, member.gang())
	if err != nil || g.NextPhase() == g.Phase {
		return err
	}
	return s.inTransaction(ctx, func(tx *txn) error {
		tx.planByIndexes()
		a, err := lockAttempt(ctx, tx, member.Node, member.ID)
		if err != nil {
			return err
		}
		return a.settleGang(ctx, tx)
	})
}

// settleGang acts on a change to a member of a gang, and does nothing for any other attempt.
// The gang's job keeps running until the gang ends, so only then is it settled.
func (a *lockedAttempt) settleGang(ctx context.Context, tx *txn) error {
	if a.Member == nil {
		return nil
	}
	g, err := gangStanding(ctx, tx, a.Member.Gang)
	if err != nil {
		return err
	}
	for g.NextPhase() != job.GangEnded {
		if g.NextPhase() == g.Phase {
			return nil
		}
		enterPhase(tx, g, g.NextPhase())
	}
	return settle(ctx, tx, a.Job)
}

// advanceGangs takes the gangs of a locked job as far as their members' reports
// allow. It reports whether one that works for the job has yet to be judged.
func advanceGangs(ctx context.Context, tx *txn, j *job.Job) (underway bool, _ error) {
	ofTheJob := oneOf("a.id", `SELECT attempt_id FROM loads WHERE job_id = $1`)
	found, err := gangs(ctx, tx, ofTheJob+` AND l.job_id = $1 AND g.phase <> 'ended'`, j.ID)
	if err != nil {
		return false, err
	}
	for i := range found {
		g := &found[i]
		for next := g.NextPhase(); next != g.Phase; next = g.NextPhase() {
			enterPhase(tx, g, next)
		}
		if g.Phase == job.GangEnded {
			storeJudgement(tx, g, j)
		} else if g.Members[g.Head].Purpose == j.Purpose {
			underway = true
		}
	}
	return underway, nil
}

// enterPhase records a gang's new phase. Its members are told once that is committed.
func enterPhase(tx *txn, g *job.Gang, phase job.GangPhase) {
	g.Phase = phase
	tx.later(`
		UPDATE gangs SET phase = $2, released_at = CASE WHEN $2 = 'released' THEN now() ELSE released_at END,
			ended_at = CASE WHEN $2 = 'ended' THEN now() END
		WHERE id = $1`, g.ID, phase)
	for i := range g.Members {
		m := &g.Members[i]
		if phase == job.GangStopping && job.WithdrawAttempt.Apply(&m.State) {
			m.Reason = "its gang was stopped first"
			tx.later(withdraw(isLatestLoad, `reason = $2`), m.ID, m.Reason)
		}
		if m.State == job.AttemptRunning {
			tx.notices = append(tx.notices, Notice{Node: m.Node, Attempt: m.ID, Phase: phase})
		}
	}
}

// storeJudgement gives each member its final state, and counts it in its node's totals.
// Until now, a member's failure had the action none, which kept it out of the evidence.
func storeJudgement(tx *txn, g *job.Gang, j *job.Job) {
	judgement := tx.store.JudgeGang(g)
	replaced := judgement.Replaces(g, j.Attempts)
	tx.later(`UPDATE gangs SET verdict = $2 WHERE id = $1`, g.ID, judgement.GangVerdict)
	tx.later(`UPDATE attempts SET shared_server = '' WHERE gang = $1 AND shared_server <> ''`, g.ID)
	for i, ruling := range judgement.Members {
		m := &g.Members[i]
		secondary := i != judgement.Lead
		transition := job.JudgeMember(ruling.State)
		if !transition.Allows(m.State) {
			tx.later(`UPDATE loads SET secondary = $2 WHERE `+isLatestLoad, m.ID, secondary)
			continue
		}
		var finding job.Finding
		var refund job.Refund
		if ruling.State == job.AttemptFailed {
			finding = ruling.Failure.Finding
			if replaced {
				refund = job.RefundForReplacement
			}
		}
		move := moveLoads(transition, isLatestLoad, `secondary = $10`,
			`failure = $2`, `class = $3`, `action = $4`, `share = $5`, `reason = $6`, `refund = $7`, `fingerprint = $9`)
		tx.later(`WITH ended AS (`+move+` RETURNING *) `+tallyEnded("$8", "true"),
			m.ID, ruling.Failure, Clean(finding.Class), Clean(string(finding.Action)), ruling.Share, Clean(ruling.Reason),
			refund, j.Point.Traits().String(), Clean(finding.Fingerprint), secondary)
	}
}
