package store

import (
	"context"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/submission"
)

// CreateDiagnosis queues an experiment.
func (s *Store) CreateDiagnosis(ctx context.Context, d api.Diagnosis, p *submission.Prepared) (job.SweepID, error) {
	return transact(ctx, s, func(tx *txn) (job.SweepID, error) {
		id, err := insertSweep(ctx, tx, "", p)
		if err != nil {
			return 0, err
		}
		return id, exec(ctx, tx, `INSERT INTO diagnoses VALUES ($1, $2, $3, $4, $5)`, id, d.Job, d.Suspect, d.Control, d.Trait)
	})
}

// Diagnosis returns an experiment as it now stands.
func (s *Store) Diagnosis(ctx context.Context, id job.SweepID) (*api.Diagnosis, error) {
	found, err := collect(ctx, s.db, func(d *api.Diagnosis) []any { return []any{&d.Sweep, &d.Job, &d.Suspect, &d.Control, &d.Trait} },
		`SELECT * FROM diagnoses WHERE sweep_id = $1`, id)
	d, err := sole(found, err, "diagnosis", id)
	if err != nil {
		return nil, err
	}
	runs, err := s.Jobs(ctx, JobFilter{Sweep: id}, Page{})
	trials := map[string]*health.Trial{d.Suspect: {}, d.Control: {}}
	for _, j := range runs {
		cell := api.Cell{Node: j.Placement.Only[0], WithTrait: d.Trait == "" || j.Point.Traits().Has(d.Trait), Job: j.ID, State: j.State}
		if n := len(j.Attempts); n > 0 && j.Attempts[n-1].Failure != nil {
			cell.Class = j.Attempts[n-1].Failure.Class
		} else if j.State == job.Failed {
			cell.State = job.Cancelled // it never ran, so it shows nothing
		}
		if d.Cells = append(d.Cells, cell); cell.WithTrait {
			trials[cell.Node].With = cell.State
		} else {
			trials[cell.Node].Without = cell.State
		}
	}
	d.Verdict = health.Diagnose(*trials[d.Suspect], *trials[d.Control])
	return d, err
}
