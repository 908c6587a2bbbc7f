package store

import (
	"context"
	"fmt"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/submission"
)

// A Diagnosis is a controlled experiment on one job. It runs as a sweep.
type Diagnosis struct {
	Sweep   job.SweepID       `json:"sweep"`
	Job     job.ID            `json:"job"`
	Suspect string            `json:"suspect"`
	Control string            `json:"control"`
	Trait   job.Trait         `json:"trait,omitempty"`
	Cells   []Cell            `json:"cells"`
	Verdict health.Conclusion `json:"verdict" enum:"pending,node,node-under-trait,config,not-reproduced,undetermined"`
}

// Sentence says what the verdict means.
func (d *Diagnosis) Sentence() string {
	switch d.Verdict {
	case health.NodeAtFault:
		return fmt.Sprintf("node. %s fails what %s passes.", d.Suspect, d.Control)
	case health.NodeUnderTrait:
		return fmt.Sprintf("node under %s. %s fails only with it, and %s passes either way.", d.Trait, d.Suspect, d.Control)
	case health.ConfigAtFault:
		return "config. The job fails on both nodes."
	case health.NotReproduced:
		return "not reproduced. Every run passed, so the failure was chance or is intermittent."
	case health.Pending:
		return "pending."
	default:
		return "undetermined. The outcomes fit no single cause, or a run is missing."
	}
}

// A Cell is one run of the experiment.
type Cell struct {
	Node      string    `json:"node"`
	WithTrait bool      `json:"with_trait"`
	Job       job.ID    `json:"job"`
	State     job.State `json:"state"`
	Class     string    `json:"class,omitempty"`
}

// CreateDiagnosis queues an experiment.
func (s *Store) CreateDiagnosis(ctx context.Context, d Diagnosis, p *submission.Prepared) (job.SweepID, error) {
	return transact(ctx, s, func(tx *txn) (job.SweepID, error) {
		id, err := insertSweep(ctx, tx, "", p)
		if err != nil {
			return 0, err
		}
		return id, exec(ctx, tx, `INSERT INTO diagnoses VALUES ($1, $2, $3, $4, $5)`, id, d.Job, d.Suspect, d.Control, d.Trait)
	})
}

// Diagnosis returns an experiment as it now stands.
func (s *Store) Diagnosis(ctx context.Context, id job.SweepID) (*Diagnosis, error) {
	found, err := collect(ctx, s.db, func(d *Diagnosis) []any { return []any{&d.Sweep, &d.Job, &d.Suspect, &d.Control, &d.Trait} },
		`SELECT * FROM diagnoses WHERE sweep_id = $1`, id)
	d, err := sole(found, err, "diagnosis", id)
	if err != nil {
		return nil, err
	}
	runs, err := s.Jobs(ctx, JobFilter{Sweep: id}, Page{})
	trials := map[string]*health.Trial{d.Suspect: {}, d.Control: {}}
	for _, j := range runs {
		cell := Cell{Node: j.Placement.Only[0], WithTrait: d.Trait == "" || j.Point.Traits().Has(d.Trait), Job: j.ID, State: j.State}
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
