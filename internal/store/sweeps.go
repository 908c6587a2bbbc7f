package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/job"
	"gpusweep/internal/submission"
)

// CreateSweep queues a prepared request. If its idempotency key is known, it
// returns the earlier sweep and false.
func (s *Store) CreateSweep(ctx context.Context, as submission.Request, p *submission.Prepared) (job.SweepID, bool, error) {
	submitted, err := json.Marshal(as)
	if err != nil {
		return 0, false, err
	}
	hash, created := fmt.Sprintf("%x", sha256.Sum256(submitted)), false
	id, err := transact(ctx, s, func(tx *txn) (job.SweepID, error) {
		id, err := insertSweep(ctx, tx, hash, p)
		if created = err == nil; !errors.Is(err, pgx.ErrNoRows) {
			return id, err
		}
		var earlier string
		err = tx.QueryRow(ctx, `SELECT id, request_hash FROM sweeps WHERE idempotency_key = $1`, clean(p.Key)).Scan(&id, &earlier)
		if err == nil && earlier != hash {
			err = Conflict(fmt.Sprintf("idempotency key %q was used for %s, which is a different request", p.Key, id))
		}
		return id, err
	})
	return id, created, err
}

func insertSweep(ctx context.Context, tx *txn, hash string, p *submission.Prepared) (id job.SweepID, _ error) {
	request, err := json.Marshal(p.Request)
	if err != nil {
		return 0, err
	}
	err = tx.QueryRow(ctx, `
		INSERT INTO sweeps (idempotency_key, request_hash, description, submitter, link, commit, request) VALUES (nullif($1, ''), $2, $3, $4, $5, $6, $7)
		ON CONFLICT (idempotency_key) DO NOTHING RETURNING id`,
		clean(p.Key), hash, clean(p.Description), clean(p.Submitter), clean(p.Link), clean(p.Commit), compressor.EncodeAll(request, nil)).Scan(&id)
	if err != nil {
		return 0, err
	}
	if err := insertJobs(ctx, tx, id, p); err != nil {
		return 0, err
	}
	return id, adoptReused(ctx, tx, id)
}

func insertJobs(ctx context.Context, tx *txn, id job.SweepID, p *submission.Prepared) error {
	// A sweep's turns start where the queue now stands, so it takes turns with
	// those ahead of it, and a large sweep cannot starve a small one.
	type queue struct {
		runner   string
		priority float64
	}
	next, rows, canary := map[queue]int64{}, make([][]any, len(p.Jobs)), p.CanaryJob()
	for i, j := range p.Jobs {
		q := queue{j.Point.Runner, j.Priority}
		turn, ok := next[q]
		if !ok {
			const first = `
				SELECT coalesce(min(turn), 0) FROM unnest($3::text[]) t (traits), LATERAL (
					SELECT turn FROM jobs WHERE state = 'queued' AND runner = $1 AND traits = t.traits AND retry = false AND priority = $2 ORDER BY turn LIMIT 1) _`
			if err := tx.QueryRow(ctx, first, q.runner, q.priority, traitSets()).Scan(&turn); err != nil {
				return err
			}
		}
		next[q] = turn + 1
		rows[i] = []any{
			id, j.Config, j.Recipe, j.Arm, j.Purpose, j.Point, j.Needs, j.Placement, j.Point.Traits().String(), j.Priority, turn,
			i == canary, canary >= 0 && i != canary && j.Reuses == nil, j.Family, j.Reuses,
		}
	}
	return tx.copyFrom(ctx, "jobs", []string{
		"sweep_id", "config", "recipe", "arm", "purpose", "point", "needs", "placement", "traits", "priority", "turn", "canary", "waits", "family", "reuses",
	}, rows)
}

// Sweeps lists sweeps, the latest first. Page.After is the id to go below.
func (s *Store) Sweeps(ctx context.Context, page Page) ([]job.Sweep, error) {
	return s.sweeps(ctx, `($1 = 0 OR id < $1) ORDER BY id DESC LIMIT nullif($2, 0)`, page.After, page.Limit)
}

// Sweep returns one sweep.
func (s *Store) Sweep(ctx context.Context, id job.SweepID) (*job.Sweep, error) {
	sweeps, err := s.sweeps(ctx, `id = $1`, id)
	return sole(sweeps, err, "sweep", id)
}

func (s *Store) sweeps(ctx context.Context, where string, args ...any) ([]job.Sweep, error) {
	sweeps, err := collect(ctx, s.db, func(w *job.Sweep) []any {
		t := &w.Jobs
		return []any{
			&w.ID, &w.Description, &w.Submitter, &w.Link, &w.Commit, &w.PublishedBy, &w.PublishedAt, &w.CreatedAt,
			&w.EndedAt, &t.Total, &t.Queued, &t.Running, &t.Succeeded, &t.Failed, &t.Cancelled,
		}
	}, `
		SELECT s.id, s.description, s.submitter, s.link, s.commit, s.published_by, s.published_at, s.created_at, t.*
		FROM (SELECT * FROM sweeps WHERE `+where+`) s, LATERAL (
			SELECT max(ended_at), count(*),
				count(*) FILTER (WHERE state = 'queued'), count(*) FILTER (WHERE state = 'running'), count(*) FILTER (WHERE state = 'succeeded'),
				count(*) FILTER (WHERE state = 'failed'), count(*) FILTER (WHERE state = 'cancelled')
			FROM jobs WHERE sweep_id = s.id) t
		ORDER BY s.id DESC`, args...)
	for i := range sweeps {
		if sweeps[i].State = sweeps[i].Jobs.State(); !sweeps[i].State.Ended() {
			sweeps[i].EndedAt = nil
		}
	}
	return sweeps, err
}

// Request returns what a sweep was submitted with.
func (s *Store) Request(ctx context.Context, id job.SweepID) (*submission.Request, error) {
	return request(ctx, s.db, id)
}

func request(ctx context.Context, q querier, id job.SweepID) (*submission.Request, error) {
	rows, err := collect(ctx, q, column[[]byte], `SELECT request FROM sweeps WHERE id = $1`, id)
	compressed, err := sole(rows, err, "sweep", id)
	if err != nil {
		return nil, err
	}
	data, err := decompressor.DecodeAll(*compressed, nil)
	if err != nil {
		return nil, err
	}
	req := new(submission.Request)
	return req, json.Unmarshal(data, req)
}
