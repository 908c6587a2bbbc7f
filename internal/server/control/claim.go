package control

import (
	"context"
	"errors"

	lru "github.com/hashicorp/golang-lru/v2"

	"gpusweep/internal/bus"
	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
	"gpusweep/internal/submission"
)

// claimTries is how often a claim is read again after it changed under us. The agent repeats its request after that.
const claimTries = 3

// claim hands a node the plan of its attempt, or says why not. The same token gets the same answer.
func (c *Controller) claim(ctx context.Context, name string, request bus.Claim) (grant bus.Grant, err error) {
	for range claimTries {
		grant, err = c.answerClaim(ctx, name, request)
		if !errors.Is(err, store.ErrStale) {
			break
		}
	}
	if store.IsNotFound(err) {
		return bus.Grant{Refusal: err.Error()}, nil
	}
	if err != nil {
		return bus.Grant{}, err
	}
	if grant.Plan == nil {
		c.pending.addAll() // the node is free again, and the job may suit another pool
	}
	grant.Signatures = c.Signatures
	return grant, nil
}

func (c *Controller) answerClaim(ctx context.Context, name string, request bus.Claim) (bus.Grant, error) {
	claim, err := c.store.ReadClaim(ctx, name, request.Attempt)
	if err != nil {
		return bus.Grant{}, err
	}
	if !claim.Attempt.Open {
		return bus.Grant{Refusal: "the attempt is over"}, nil
	}
	if why, refusal := checkClaim(claim, request); why != "" {
		return bus.Grant{Refusal: why}, c.store.Refuse(ctx, claim, refusal)
	}
	if claim.Claimed {
		stored, err := c.store.Plan(ctx, request.Attempt)
		return bus.Grant{Plan: stored}, err
	}

	planner, err := c.planner(ctx, claim.Job.Sweep)
	if err != nil {
		return bus.Grant{}, err
	}
	rendered, err := planner(&claim.Job, claim.Node.Facts)
	if err != nil {
		return bus.Grant{Refusal: err.Error()}, c.store.Refuse(ctx, claim, rejection(err))
	}
	if claim.Attempt.Purpose != job.Work {
		rendered.Keep = 0 // nobody is waiting to look at a probe
	}
	return bus.Grant{Plan: rendered}, c.store.Grant(ctx, claim, request.Token, rendered)
}

// checkClaim checks once more that an open attempt is wanted, and that its node
// may run it. It returns why not and what then becomes of the attempt, or "".
func checkClaim(c *store.Claim, request bus.Claim) (why string, refusal store.Refusal) {
	withdraw := store.Refusal{Transition: job.WithdrawAttempt}
	bar := c.Node.Bar(c.Job.Point.Traits(), c.Attempt.Purpose)
	switch {
	case c.Token != "" && c.Token != request.Token:
		return "the attempt was started in a directory that is gone", store.Refusal{Transition: job.LoseAttempt}
	case request.Unready != "":
		facts := c.Node.Facts
		facts.Unready = request.Unready
		return request.Unready, store.Refusal{Transition: job.DeclineAttempt, Facts: &facts}
	case c.Claimed:
		return "", store.Refusal{} // it may be running, so only a heartbeat's order can stop it
	case c.Unwanted:
		return "the job is " + string(c.Job.State), withdraw
	case bar != nil:
		return bar.Evidence, withdraw
	case !c.Node.Suits(c.Job.Demand()):
		return "the node no longer suits the job", withdraw
	}
	return "", store.Refusal{}
}

// rejection fails an attempt whose recipe cannot be rendered with its node's facts.
func rejection(cause error) store.Refusal {
	finding := job.Finding{Class: "invalid-config", Blame: job.BlameConfig, Action: job.Confirm, Evidence: cause.Error()}
	rejected := &job.Failure{Stage: job.StageSandbox, Message: cause.Error(), Finding: finding}
	failure.Vet(rejected)
	return store.Refusal{Transition: job.RejectAttempt, Failure: rejected}
}

// A plannerCache holds the planners of the latest sweeps, since loading a
// sweep's recipes takes far longer than rendering a plan.
type plannerCache = lru.Cache[job.SweepID, submission.Planner]

func newPlannerCache() *plannerCache {
	cache, _ := lru.New[job.SweepID, submission.Planner](16) // it fails only for a size of 0
	return cache
}

func (c *Controller) planner(ctx context.Context, id job.SweepID) (submission.Planner, error) {
	if planner, ok := c.planners.Get(id); ok {
		return planner, nil
	}
	req, err := c.store.Request(ctx, id)
	if err != nil {
		return nil, err
	}
	planner := req.Planner()
	c.planners.Add(id, planner)
	return planner, nil
}
