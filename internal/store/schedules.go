package store

import (
	"context"
	"fmt"
	"time"

	"gpusweep/internal/job"
)

const scheduleColumns = `name, cron, zone, description, owner, next_at, coalesce(last_sweep, 0) AS last_sweep,
	last_at, last_outcome, created_at`

// A StoredSchedule is a schedule with all that running it takes.
type StoredSchedule struct {
	job.Schedule
	// Request is the submission, as JSON.
	Request []byte
	// NeedsToken says that the owner is the name of a token.
	NeedsToken bool
}

// Now reads the database's clock.
func (s *Store) Now(ctx context.Context) (time.Time, error) { return clock(ctx, s.db) }

// SetSchedule stores a schedule. One of the same name is replaced, and keeps its last run and its pause.
// Unless takeOver is set, that one must have the same owner.
func (s *Store) SetSchedule(ctx context.Context, set StoredSchedule, takeOver bool) (*job.Schedule, error) {
	stored, err := queryRows[job.Schedule](ctx, s.db, `
		INSERT INTO schedules AS old (name, cron, zone, description, request, owner, needs_token, next_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (name) DO UPDATE SET cron = $2, zone = $3, description = $4, request = $5, owner = $6, needs_token = $7,
			next_at = CASE WHEN old.next_at IS NOT NULL THEN excluded.next_at END
		WHERE old.owner = $6 OR $9 RETURNING `+scheduleColumns,
		set.Name, set.Cron, set.Zone, Clean(set.Description), compressor.EncodeAll(set.Request, nil),
		Clean(set.Owner), set.NeedsToken, set.NextAt, takeOver)
	if err != nil {
		return nil, fmt.Errorf("storing the schedule: %w", err)
	}
	if len(stored) == 0 {
		return nil, Conflict(fmt.Sprintf("someone else has a schedule named %q; choose another name", set.Name))
	}
	return &stored[0], nil
}

// Schedules lists the schedules by name.
func (s *Store) Schedules(ctx context.Context) ([]job.Schedule, error) {
	found, err := queryRows[job.Schedule](ctx, s.db, `SELECT `+scheduleColumns+` FROM schedules ORDER BY name`)
	if err != nil {
		return nil, fmt.Errorf("reading schedules: %w", err)
	}
	return found, nil
}

// Schedule returns one schedule.
func (s *Store) Schedule(ctx context.Context, name string) (*job.Schedule, error) {
	found, err := queryRows[job.Schedule](ctx, s.db,
		`SELECT `+scheduleColumns+` FROM schedules WHERE name = $1`, Clean(name))
	return onlyOne(found, err, "schedule", name)
}

// MoveSchedule sets when a schedule runs next. Nil pauses it.
func (s *Store) MoveSchedule(ctx context.Context, name string, next *time.Time) (*job.Schedule, error) {
	found, err := queryRows[job.Schedule](ctx, s.db, `
		UPDATE schedules SET next_at = $2 WHERE name = $1 RETURNING `+scheduleColumns, Clean(name), next)
	return onlyOne(found, err, "schedule", name)
}

// RemoveSchedule deletes a schedule.
func (s *Store) RemoveSchedule(ctx context.Context, name string) (*job.Schedule, error) {
	found, err := queryRows[job.Schedule](ctx, s.db,
		`DELETE FROM schedules WHERE name = $1 RETURNING `+scheduleColumns, Clean(name))
	return onlyOne(found, err, "schedule", name)
}

// DueSchedules lists the schedules whose time has come, the earliest first.
func (s *Store) DueSchedules(ctx context.Context) ([]StoredSchedule, error) {
	due, err := queryRows[StoredSchedule](ctx, s.db, `
		SELECT `+scheduleColumns+`, request, needs_token FROM schedules WHERE next_at <= now() ORDER BY next_at, name`)
	if err != nil {
		return nil, fmt.Errorf("reading the due schedules: %w", err)
	}
	for i := range due {
		due[i].Request, err = decompressor.DecodeAll(due[i].Request, nil)
		if err != nil {
			return nil, fmt.Errorf("unpacking the request of schedule %s: %w", due[i].Name, err)
		}
	}
	return due, nil
}

// A ScheduleRun is what a schedule did when it was due.
type ScheduleRun struct {
	Name string
	Due  time.Time
	Next time.Time
	// Sweep is 0 if nothing was submitted.
	Sweep    job.SweepID
	Outcome  string
	Outgoing []Outgoing
}

// RecordRun notes a run and queues its notifications, unless another orchestrator has.
// It moves the schedule on, unless that was paused or replaced meanwhile.
func (s *Store) RecordRun(ctx context.Context, run ScheduleRun) error {
	err := s.queueOnce(ctx, run.Outgoing, `
		UPDATE schedules SET next_at = CASE next_at WHEN $2 THEN $3 ELSE next_at END,
			last_at = $2, last_sweep = coalesce(nullif($4::bigint, 0), last_sweep), last_outcome = $5
		WHERE name = $1 AND (next_at = $2 OR last_at IS NULL OR last_at < $2)`,
		run.Name, run.Due, run.Next, run.Sweep, Clean(run.Outcome))
	if err != nil {
		return fmt.Errorf("recording the run: %w", err)
	}
	return nil
}
