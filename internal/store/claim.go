package store

import (
	"context"
	"errors"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/submission"
)

// Claim hands a node the plan of its attempt, or says why not. It checks once
// more that the job is wanted and that the node may run it, so no assignment
// outlives a cancel or an exclusion. The same token gets the same answer.
func (s *Store) Claim(ctx context.Context, name string, id job.AttemptID, token, unready string) (granted *plan.Plan, refusal string, _ error) {
	granted, err := transact(ctx, s, func(tx *txn) (*plan.Plan, error) {
		h, err := hold(ctx, tx, name, id)
		if err != nil {
			return nil, err
		}
		n, err := nodeNamed(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		bar := n.Bar(h.job.Point.Traits(), h.Purpose)
		switch refusal = ""; {
		case !h.Open:
			refusal = "the attempt is over"
			return nil, nil
		case h.token != "" && h.token != token:
			refusal = "the attempt was started in a directory that is gone"
			return nil, h.close(ctx, tx, job.AttemptLost)
		case unready != "":
			refusal, n.Facts.Unready = unready, unready
			tx.later(`UPDATE nodes SET facts = $2 WHERE name = $1`, name, n.Facts)
		case h.claimed: // it may be running, so only a heartbeat's order can stop it
			return storedPlan(ctx, tx, id)
		case h.unwanted:
			refusal = "the job is " + string(h.job.State)
		case bar != nil:
			refusal = bar.Evidence
		case !n.Suits(h.job.Demand()):
			refusal = "the node no longer suits the job"
		default:
			return s.grant(ctx, tx, h, n, token, &refusal)
		}
		return nil, h.close(ctx, tx, job.AttemptWithdrawn)
	})
	if missing, ok := errors.AsType[NotFound](err); ok {
		return nil, missing.Error(), nil
	}
	return granted, refusal, err
}

func (s *Store) grant(ctx context.Context, tx *txn, h *held, n *node.Node, token string, refusal *string) (*plan.Plan, error) {
	planner, err := s.planner(ctx, tx, h.job.Sweep)
	if err != nil {
		return nil, err
	}
	p, err := planner(h.job, n.Facts)
	if err != nil { // the recipe rejects this host's facts
		*refusal = err.Error()
		finding := job.Finding{Class: "invalid-config", Blame: job.BlameConfig, Action: job.Confirm, Evidence: *refusal}
		h.end(tx, &journal.End{State: job.AttemptFailed, Failure: &job.Failure{Stage: job.StageSandbox, Message: *refusal, Finding: finding}})
		return nil, h.close(ctx, tx, job.AttemptFailed)
	}
	if h.Purpose != job.Work {
		p.Keep = 0 // nobody is waiting to look at a probe
	}
	tx.later(`UPDATE attempts SET state = 'running', token = $2, plan = $3, simulated = $4 WHERE id = $1`, h.ID, clean(token), p, n.Simulated())
	return p, nil
}

// planner returns that of a sweep. Compiling its recipes takes far longer than rendering a plan.
func (s *Store) planner(ctx context.Context, tx *txn, id job.SweepID) (submission.Planner, error) {
	if planner, ok := s.planners.Get(id); ok {
		return planner, nil
	}
	req, err := request(ctx, tx, id)
	if err != nil {
		return nil, err
	}
	planner := req.Planner()
	s.planners.Add(id, planner)
	return planner, nil
}
