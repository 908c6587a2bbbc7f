package store

import (
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

// Ingested is what came of a chunk.
type Ingested struct {
	// Next is how much of the file is now stored.
	Next int64
	// Ended says that the attempt has just ended or freed its node.
	Ended bool
	// Stop lists attempts that the job's result has made needless.
	Stop []Notice
}

// Ingest stores a chunk of an attempt's file, and applies the events in it if
// the file is a journal. Only a chunk at the file's end is taken, so repeats
// and reordering change nothing.
func (s *Store) Ingest(ctx context.Context, name string, id job.AttemptID, file string, offset int64, data []byte) (Ingested, error) {
	return transact(ctx, s, func(tx pgx.Tx) (in Ingested, err error) {
		h, err := hold(ctx, tx, name, id)
		if err != nil {
			return in, err
		}
		if h.plan == nil {
			return in, Conflict("the attempt was never claimed")
		}
		var taken bool
		if in.Next, taken, err = appendChunk(ctx, tx, id, file, offset, data); err != nil || !taken || file != journal.Agent && file != journal.Runner {
			return in, err
		}
		events, damaged := journal.Parse(data)
		if damaged > 0 {
			slog.Warn("a journal has lines that are not events; they are stored and passed over", "attempt", id, "file", file, "lines", damaged)
		}
		for _, e := range events {
			if file == journal.Runner {
				e.End, e.Empty = nil, false
			}
			if err := h.apply(ctx, tx, e, &in); err != nil {
				return in, err
			}
		}
		return in, nil
	})
}

func (h *held) apply(ctx context.Context, tx pgx.Tx, e journal.Event, in *Ingested) (err error) {
	if e.Stage != "" {
		err = exec(ctx, tx, `UPDATE attempts SET stages = stages || $2::jsonb WHERE id = $1`, h.ID, []job.StageStart{{Stage: job.Stage(clean(string(e.Stage))), At: e.At}})
	}
	if err == nil && e.Progress != nil {
		err = exec(ctx, tx, `UPDATE attempts SET progress = $2 WHERE id = $1 AND ended_at IS NULL`, h.ID, e.Progress)
	}
	if err == nil && e.End != nil && (h.State == job.Started || h.State == job.Lost) {
		h.State, in.Ended = e.End.State, true
		in.Stop, err = h.conclude(ctx, tx, e.End)
	}
	if err == nil && e.Empty {
		in.Ended = true
		err = h.close(ctx, tx, job.Lost)
	}
	return err
}

func (h *held) conclude(ctx context.Context, tx pgx.Tx, end *journal.End) ([]Notice, error) {
	if end.State != job.Passed {
		if err := h.end(ctx, tx, end.State, end.Failure, 0); err != nil {
			return nil, err
		}
		return nil, settle(ctx, tx, h.Job)
	}
	m := end.Measurement
	if err := h.end(ctx, tx, job.Passed, nil, m.Summary.ThroughputPerGPU); err != nil || h.Purpose != h.job.Purpose {
		return nil, err // a probe's figures are never published
	}
	// The first result or cancel to commit wins. A later result is kept, unaccepted.
	wins := h.job.State != job.Succeeded && h.job.State != job.Cancelled
	warnings := []string{}
	for _, w := range m.Warnings {
		warnings = append(warnings, clean(w))
	}
	err := exec(ctx, tx, `
		INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		h.ID, h.Job, wins && h.Purpose == job.Work, h.plan.Provenance, h.plan.Point, clean(m.Sandbox), m.Summary, warnings, clean(string(m.Metrics)))
	if err != nil || !wins {
		return nil, err
	}
	if err := exec(ctx, tx, `UPDATE jobs SET state = 'succeeded', reason = '', blocked = false, ended_at = now() WHERE id = $1`, h.Job); err != nil {
		return nil, err
	}
	return stopAttempts(ctx, tx, []int64{int64(h.Job)})
}
