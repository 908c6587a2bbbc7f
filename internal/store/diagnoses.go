package store

import (
	"context"
	"fmt"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

// CreateDiagnosis queues an experiment as a sweep.
func (s *Store) CreateDiagnosis(ctx context.Context, d fleet.Diagnosis, p *request.Accepted) (job.SweepID, error) {
	packed, err := packRequest(&p.Record)
	if err != nil {
		return 0, err
	}
	return transact(ctx, s, func(tx *txn) (job.SweepID, error) {
		id, err := insertSweep(ctx, tx, "", packed, p)
		if err != nil {
			return 0, err
		}
		tx.later(`INSERT INTO diagnoses (sweep_id, job_id, suspect, control, trait) VALUES ($1, $2, $3, $4, $5)`,
			id, d.Job, d.Suspect, d.Control, d.Trait)
		return id, nil
	})
}

// Diagnosis returns how an experiment was set up, without its cells or its verdict.
func (s *Store) Diagnosis(ctx context.Context, id job.SweepID) (*fleet.Diagnosis, error) {
	found, err := queryRows[fleet.Diagnosis](ctx, s.db,
		`SELECT sweep_id AS sweep, job_id AS job, suspect, control, trait FROM diagnoses WHERE sweep_id = $1`, id)
	return onlyOne(found, err, "diagnosis", id)
}

// DiagnosesOf returns the sweeps of the latest experiments in which a node was the suspect, the latest first.
func (s *Store) DiagnosesOf(ctx context.Context, suspect string, limit int) ([]job.SweepID, error) {
	ids, err := queryColumn[job.SweepID](ctx, s.db,
		`SELECT sweep_id FROM diagnoses WHERE suspect = $1 ORDER BY sweep_id DESC LIMIT $2`, suspect, limit)
	if err != nil {
		return nil, fmt.Errorf("listing the diagnoses of %s: %w", suspect, err)
	}
	return ids, nil
}

// DiagnosesBetween returns the sweeps from one id to another that are experiments.
func (s *Store) DiagnosesBetween(ctx context.Context, first, last job.SweepID) ([]job.SweepID, error) {
	ids, err := queryColumn[job.SweepID](ctx, s.db,
		`SELECT sweep_id FROM diagnoses WHERE sweep_id BETWEEN $1 AND $2`, first, last)
	if err != nil {
		return nil, fmt.Errorf("listing diagnoses: %w", err)
	}
	return ids, nil
}
