package store

import (
	"context"
	"fmt"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

// endForGood records the end of the whole attempt, after which its server takes no further load.
func (in *ingestion) endForGood(ctx context.Context, end *journal.End) error {
	a := in.attempt
	if !a.Serving {
		return in.end(ctx, end)
	}
	in.Ended = true
	if a.Member == nil || a.Load > 0 { // a gang's other members keep its jobs waiting until it is judged
		a.stopServing(in.tx)
	}
	if end.Load != 0 && end.Load < a.Load {
		// The runner gave up waiting just as it was given another job, which therefore never ran.
		end = &journal.End{State: job.AttemptCancelled}
	}
	if a.Member != nil {
		in.unsettled = true // even if its load had ended, its gang now stops
	}
	return in.end(ctx, end)
}

// end records the end of the attempt's load, unless it has one, and what that means for its job.
func (in *ingestion) end(ctx context.Context, end *journal.End) error {
	a := in.attempt
	if a.Member != nil {
		end = a.memberEnd(end)
	}
	transition := job.EndAttempt(end.State)
	if !transition.Allows(a.State) || end.Load != 0 && end.Load != a.Load {
		return nil
	}
	a.end(in.tx, transition, end)
	in.Ended = true
	in.unsettled = true
	if end.State != job.AttemptSucceeded || a.isProbe() { // a probe's figures are never published
		return nil
	}
	return in.storeResult(ctx, end.Measurement)
}

// storeResult stores a measurement. The first result or cancel to commit
// decides the job, and a later result is kept without being accepted.
func (in *ingestion) storeResult(ctx context.Context, m *job.Measurement) error {
	a := in.attempt
	// The result is labelled with what the plan really launched.
	var launched struct {
		job.Provenance
		Point job.Point `json:"point"`
	}
	var hasRivals bool
	var endedEarly []string
	err := in.tx.QueryRow(ctx, `
		SELECT plan,
			EXISTS (
				SELECT FROM loads l`+withItsAttempt+`
				WHERE l.job_id = $2 AND `+isUnderway+` AND NOT coalesce(a.gang = $3, false)),
			array(SELECT a.node FROM attempts a`+withLatestLoad+`WHERE a.gang = $3 AND l.state = 'failed')
		FROM loads WHERE `+isLatestLoad,
		a.ID, a.Job, a.gang()).Scan(&launched, &hasRivals, &endedEarly)
	if err != nil {
		return fmt.Errorf("ending attempt %s: %w", a.ID, err)
	}
	warnings := []string{}
	for _, w := range m.Warnings {
		warnings = append(warnings, Clean(w))
	}
	// A frontend routes around a dead worker, which leaves fewer GPUs than the result counts.
	for _, name := range endedEarly {
		warnings = append(warnings, "the gang's member on "+name+" failed before this result arrived")
	}
	decides := job.Succeed.Apply(&a.JobState)
	in.tx.later(`
		WITH decided AS (`+moveJobs(job.Succeed, `id = $2`, `reason = ''`, `blocked = false`)+`)
		INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics, environment, latency)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		a.ID, a.Job, decides && a.Purpose != job.Diagnosis, launched.Provenance, launched.Point,
		Clean(string(m.Sandbox)), m.Summary, warnings, Clean(string(m.Metrics)), m.Environment, m.Latency)
	if decides && hasRivals {
		in.Stop, err = stopAttempts(ctx, in.tx, []int64{int64(a.Job)})
	}
	return err
}
