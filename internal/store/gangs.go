package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
)

// All members of a gang have one job, and that job's lock guards the gang.

// Gang returns a gang with its members.
func (s *Store) Gang(ctx context.Context, id job.GangID) (*job.Gang, error) {
	return readGang(ctx, s.db, id)
}

func readGang(ctx context.Context, q querier, id job.GangID) (*job.Gang, error) {
	found, err := gangs(ctx, q, `a.gang = $1`, id)
	return onlyOne(found, err, "gang", id)
}

// Gangs lists the latest gangs that have run a job, the latest first. Job 0 means any.
func (s *Store) Gangs(ctx context.Context, of job.ID, limit int) ([]job.Gang, error) {
	const latest = `a.gang IN (
		SELECT id FROM gangs
		WHERE $1 = 0::bigint OR id IN (SELECT a.gang FROM loads l` + withItsAttempt + `WHERE l.job_id = $1)
		ORDER BY id DESC LIMIT $2)`
	found, err := gangs(ctx, s.db, latest, replanned([]any{of, limit})...)
	slices.Reverse(found)
	return found, err
}

// gangs returns the gangs whose members a meet a condition. It reads them in one statement, so they agree.
func gangs(ctx context.Context, q querier, where string, args ...any) ([]job.Gang, error) {
	type row struct {
		job.GangMember
		Phase                   job.GangPhase
		Head                    int
		Verdict                 *job.GangVerdict
		PlacedAt                time.Time
		ReleasedAt, GangEndedAt *time.Time
	}
	rows, err := queryRows[row](ctx, q, `
		SELECT `+attemptColumns+`, coalesce(a.status, '{}') AS status, l.unwanted, a.shared_server <> '' AS serving,
			a.member -> 'roles' AS roles,
			g.phase, g.head, g.verdict, g.created_at AS placed_at, g.released_at, g.ended_at AS gang_ended_at
		FROM attempts a JOIN gangs g ON g.id = a.gang`+withLatestLoad+`
		WHERE `+where+` ORDER BY g.id, a.member -> 'index'`, args...)
	if err != nil {
		return nil, fmt.Errorf("reading gangs: %w", err)
	}
	var found []job.Gang
	for _, r := range rows {
		if len(found) == 0 || found[len(found)-1].ID != r.Member.Gang {
			found = append(found, job.Gang{
				ID: r.Member.Gang, Job: r.Job, Phase: r.Phase, Head: r.Head, Verdict: r.Verdict,
				CreatedAt: r.PlacedAt, ReleasedAt: r.ReleasedAt, EndedAt: r.GangEndedAt,
			})
		}
		g := &found[len(found)-1]
		g.Members = append(g.Members, r.GangMember)
	}
	return found, nil
}

// gang returns the id of the attempt's gang, or 0.
func (a *lockedAttempt) gang() job.GangID {
	if a.Member == nil {
		return 0
	}
	return a.Member.Gang
}

// AbandonGangs stops the running gangs whose heads have been silent for some time, and returns how
// many. Such a gang's other members would never hear that its load has ended.
func (s *Store) AbandonGangs(ctx context.Context, silence time.Duration) (int, error) {
	const headless = `a.gang IN (
		SELECT g.id FROM gangs g JOIN nodes n ON n.name = g.hosts -> g.head ->> 'name', uptime
		WHERE g.phase <> 'ended' AND g.phase = 'released' AND NOT n.online
			AND until - greatest(last_heartbeat, since) > $1::interval)`
	return transact(ctx, s, func(tx *txn) (int, error) {
		ids, err := lockJobsOf(ctx, tx, headless, silence)
		if err != nil || len(ids) == 0 {
			return 0, err
		}
		found, err := gangs(ctx, tx, headless, silence)
		if err != nil {
			return 0, err
		}
		for i := range found {
			enterPhase(tx, &found[i], job.GangStopping)
		}
		return len(found), settleAll(ctx, tx, ids)
	})
}

// GangNodes returns the nodes that a gang's members still hold.
func (s *Store) GangNodes(ctx context.Context, id job.GangID) ([]node.Node, error) {
	return nodes(ctx, s.db, `n.name IN (SELECT node FROM attempts WHERE gang = $1 AND open)`, id)
}

// noteStatus stores a member's latest word.
func (in *ingestion) noteStatus(status *job.MemberStatus) {
	a := in.attempt
	if a.Member == nil || a.EndedAt != nil && a.State != job.AttemptLost {
		return
	}
	in.tx.later(`UPDATE attempts SET status = $2 WHERE id = $1`, a.ID, status)
}

// memberEnd returns the end to record for what a member reports. Only the head
// has a result, and a failure that comes after the gang's verdict changes nothing.
func (a *lockedAttempt) memberEnd(end *journal.End) *journal.End {
	lateFailure := end.State == job.AttemptFailed && a.GangPhase == job.GangEnded
	if lateFailure || end.State == job.AttemptSucceeded && !a.IsHead {
		return &journal.End{State: job.AttemptCancelled, Failure: end.Failure}
	}
	return end
}
