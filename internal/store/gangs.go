package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
)

// All members of a gang have one job, and that job's lock guards the gang.

// A GangAssignment is a multi-node job to start on some idle nodes.
type GangAssignment struct {
	Job     job.ID
	Purpose job.Purpose
	Needs   *job.GangNeeds
	Hosts   []plan.Host
	// Server and Due mean what they do in an Assignment.
	Server string
	Due    time.Time
}

// AssignGang opens an attempt on every host, or on none if a cancel or another pool has got to the job first.
func (p *Pass) AssignGang(ctx context.Context, a GangAssignment) ([]Notice, error) {
	nodes := make([]string, len(a.Hosts))
	roles := make([]job.Role, len(a.Hosts))
	for i, host := range a.Hosts {
		nodes[i] = host.Name
		roles[i] = a.Needs.Members[i].Roles[0]
	}
	const borrowsJob = `$2 IN ('probe', 'reference')`
	notices, err := collect(ctx, p.tx, noticeFields, `
		WITH started AS (`+moveJobs(job.Start, `id = $1 AND NOT `+borrowsJob, `reason = ''`)+` RETURNING id),
		gang AS (
			INSERT INTO gangs (hosts, head, created_at)
			SELECT $3::json, $4::int, $5::timestamptz WHERE EXISTS (SELECT FROM started) OR `+borrowsJob+` RETURNING id)
		INSERT INTO attempts (job_id, node, purpose, created_at, serves, due, gang, follows, member)
		SELECT $1, name, $2, $5, $6, $7, gang.id, n - 1 <> $4,
			jsonb_build_object('gang', 'g' || gang.id, 'index', n - 1, 'size', cardinality($8), 'role', role)
		FROM gang, unnest($8::text[], $9::text[]) WITH ORDINALITY m (name, role, n)
		RETURNING node, id`,
		a.Job, a.Purpose, a.Hosts, a.Needs.Head, p.Now, a.Server, a.Due, nodes, roles)
	if err != nil {
		return nil, fmt.Errorf("opening the gang of %s: %w", a.Job, err)
	}
	return notices, nil
}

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
		SELECT id FROM gangs WHERE $1 = 0::bigint OR id IN (SELECT gang FROM attempts WHERE job_id = $1) ORDER BY id DESC LIMIT $2)`
	found, err := gangs(ctx, s.db, latest, replanned([]any{of, limit})...)
	slices.Reverse(found)
	return found, err
}

// gangs returns the gangs g whose members a meet a condition. It reads them in one statement, so they agree.
func gangs(ctx context.Context, q querier, where string, args ...any) ([]job.Gang, error) {
	type row struct {
		gang   job.Gang
		member job.GangMember
	}
	fields := func(r *row) []any {
		g, m := &r.gang, &r.member
		return append(attemptFields(&m.Attempt), &m.Roles, &m.Status, &m.Unwanted, &m.Serving,
			&g.ID, &g.Phase, &g.Head, &g.Verdict, &g.CreatedAt, &g.ReleasedAt, &g.EndedAt)
	}
	rows, err := collect(ctx, q, fields, `
		SELECT `+attemptColumns+`,
			(SELECT needs -> 'gang' -> 'members' -> (a.member ->> 'index')::int -> 'roles' FROM jobs WHERE id = a.job_id),
			coalesce(a.status, '{}'), a.unwanted, a.serves <> '',
			g.id, g.phase, g.head, g.verdict, g.created_at, g.released_at, g.ended_at
		FROM attempts a JOIN gangs g ON g.id = a.gang WHERE a.part_of IS NULL AND `+where+` ORDER BY g.id, a.member -> 'index'`, args...)
	if err != nil {
		return nil, fmt.Errorf("reading gangs: %w", err)
	}
	var found []job.Gang
	for _, r := range rows {
		if len(found) == 0 || found[len(found)-1].ID != r.gang.ID {
			r.gang.Job = r.member.Job
			found = append(found, r.gang)
		}
		g := &found[len(found)-1]
		g.Members = append(g.Members, r.member)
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
	const headless = `gang IN (
		SELECT g.id FROM gangs g JOIN nodes n ON n.name = g.hosts -> g.head ->> 'name', hearing
		WHERE g.phase <> 'ended' AND g.phase = 'released' AND NOT n.online AND until - greatest(last_heartbeat, since) > $1::interval)
		AND part_of IS NULL`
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
	if a.Member == nil || a.EndedAt != nil {
		return
	}
	in.tx.later(`UPDATE attempts SET status = $2 WHERE id = $1`, a.ID, status)
}

// memberEnd returns the end to record for what a member reports. Only the head
// has a result, and a failure that comes after the gang's verdict changes nothing.
func (a *lockedAttempt) memberEnd(end *journal.End) *journal.End {
	lateFailure := end.State == job.AttemptFailed && a.gangPhase == job.GangEnded
	if lateFailure || end.State == job.AttemptSucceeded && !a.isHead {
		return &journal.End{State: job.AttemptCancelled, Failure: end.Failure}
	}
	return end
}
