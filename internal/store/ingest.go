package store

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

// Ingested is what came of a chunk.
type Ingested struct {
	// Next is how much of the file is now stored.
	Next int64
	// Ended says that the attempt has just ended or freed its node.
	Ended bool
	// Pool is the node's, for a journal.
	Pool string
	// Stop lists attempts that the job's result has made needless.
	Stop []Notice
}

// Ingest stores a chunk of an attempt's file, and applies the events in it if
// the file is a journal. Only a chunk at the file's end is taken, so repeats
// and reordering change nothing.
func (s *Store) Ingest(ctx context.Context, name string, id job.AttemptID, file string, offset int64, data []byte) (Ingested, error) {
	in, err := s.ingest(ctx, name, id, file, offset, data, (*held).apply)
	if unstorable(err) {
		return s.ingest(ctx, name, id, file, offset, data, (*held).applyOrPutAside)
	}
	return in, err
}

type applier func(*held, context.Context, *txn, journal.Event, *Ingested) error

func (s *Store) ingest(ctx context.Context, name string, id job.AttemptID, file string, offset int64, data []byte, apply applier) (Ingested, error) {
	if file != journal.Agent && file != journal.Runner {
		return s.ingestLog(ctx, name, id, file, offset, data)
	}
	return transact(ctx, s, func(tx *txn) (in Ingested, err error) {
		h, err := hold(ctx, tx, name, id)
		if err != nil {
			return in, err
		}
		if !h.claimed {
			return in, errNeverClaimed
		}
		var taken bool
		if in.Next, taken, err = appendChunk(ctx, tx, id, file, offset, data); err != nil || !taken {
			return in, err
		}
		events, damaged := journal.Parse(data)
		for _, e := range events {
			if file == journal.Runner {
				e.End, e.Empty = nil, false
			}
			if err := apply(h, ctx, tx, e, &in); err != nil {
				return in, err
			}
		}
		if damaged > 0 {
			if err := putAside(ctx, tx, api.SetAside{Node: name, Source: string(id) + "/" + file, Reason: "some lines are not events", Data: string(data)}); err != nil {
				return in, err
			}
		}
		in.Pool = h.pool
		return in, nil
	})
}

const errNeverClaimed = Conflict("the attempt was never claimed")

// ingestLog needs no lock on the job, since a log changes nothing.
func (s *Store) ingestLog(ctx context.Context, name string, id job.AttemptID, file string, offset int64, data []byte) (Ingested, error) {
	return transact(ctx, s, func(tx *txn) (in Ingested, _ error) {
		h, err := lockAttempt(ctx, tx, name, id)
		if err != nil {
			return in, err
		}
		if !h.claimed {
			return in, errNeverClaimed
		}
		in.Next, _, err = appendChunk(ctx, tx, id, file, offset, data)
		return in, err
	})
}

// applyOrPutAside passes over what cannot be stored of an event, so that it
// blocks nothing. If that is the attempt's end, the attempt fails.
func (h *held) applyOrPutAside(ctx context.Context, tx *txn, e journal.Event, in *Ingested) error {
	before := *h.Attempt
	cause, err := tx.try(ctx, func() error { return h.apply(ctx, tx, e, in) })
	if err != nil || !unstorable(cause) {
		return cmp.Or(cause, err)
	}
	*h.Attempt = before
	text, _ := json.Marshal(e) // it was read from JSON
	if err := putAside(ctx, tx, api.SetAside{Node: h.Node, Source: string(h.ID), Reason: cause.Error(), Data: string(text)}); err != nil {
		return err
	}
	rest := journal.Event{At: e.At, Empty: e.Empty}
	if e.End != nil {
		rest.End = journal.Failed(job.StageCleanup, "the attempt's end cannot be stored, and is set aside: %v", cause)
		rest.End.Failure.Finding = job.Finding{Class: "unstorable-result", Blame: job.BlameConfig, Action: job.Confirm, Evidence: cause.Error()}
	}
	return h.apply(ctx, tx, rest, in)
}

func (h *held) apply(ctx context.Context, tx *txn, e journal.Event, in *Ingested) (err error) {
	if e.Stage != "" {
		h.Stages = append(slices.Clone(h.Stages), job.StageStart{Stage: job.Stage(clean(string(e.Stage))), At: e.At})
		job.TimeStages(h.Stages, time.Time{}) // the two journals arrive in either order
		tx.later(`UPDATE attempts SET stages = $2 WHERE id = $1`, h.ID, slices.Clone(h.Stages))
	}
	if e.Progress != nil {
		tx.later(`UPDATE attempts SET progress = $2 WHERE id = $1 AND ended_at IS NULL`, h.ID, e.Progress)
	}
	if e.End != nil && (h.State == job.AttemptRunning || h.State == job.AttemptLost) {
		h.State, in.Ended = e.End.State, true
		in.Stop, err = h.conclude(ctx, tx, e.End)
	}
	if err == nil && e.Empty && h.Open {
		in.Ended, h.Open = true, false
		job.TimeStages(h.Stages, e.At)
		err = h.close(ctx, tx, job.AttemptLost)
	}
	return err
}

func (h *held) conclude(ctx context.Context, tx *txn, end *journal.End) ([]Notice, error) {
	h.end(tx, end)
	if end.State != job.AttemptSucceeded {
		return nil, settle(ctx, tx, h.Job)
	}
	if h.Purpose != h.job.Purpose {
		return nil, nil // a probe's figures are never published
	}
	m := end.Measurement
	// The first result or cancel to commit wins. A later result is kept, unaccepted.
	wins := h.job.State != job.Succeeded && h.job.State != job.Cancelled
	warnings := []string{}
	for _, w := range m.Warnings {
		warnings = append(warnings, clean(w))
	}
	p, err := storedPlan(ctx, tx, h.ID)
	if err != nil {
		return nil, err
	}
	var rivals bool
	err = tx.QueryRow(ctx, `
		WITH won AS (UPDATE jobs SET state = 'succeeded', reason = '', blocked = false, ended_at = now() WHERE id = $2 AND $3)
		INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics, environment)
		SELECT id, job_id, $3 AND purpose = 'work', $4, $5, $6, $7, $8, $9, $10 FROM attempts WHERE id = $1
		RETURNING (SELECT bool_or(ended_at IS NULL) FROM attempts WHERE job_id = $2)`,
		h.ID, h.Job, wins, p.Provenance, p.Point, clean(string(m.Sandbox)), m.Summary, warnings, clean(string(m.Metrics)), m.Environment).Scan(&rivals)
	if err != nil || !wins {
		return nil, err
	}
	if h.job.State = job.Succeeded; !rivals {
		return nil, nil
	}
	return stopAttempts(ctx, tx, []int64{int64(h.Job)})
}
