package control

import (
	"context"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/store"
	"gpusweep/internal/submission"
)

// A renderError says that a job has no plan for its hosts, which asking again would not change.
type renderError struct{ error }

// render returns the plan of a job for the node of a claim. That of a gang's member has the addresses of its peers.
func (c *Controller) render(ctx context.Context, claim *store.Claim, j *job.Job) (*plan.Plan, error) {
	planners, err := c.plannersOf(ctx, j.Sweep)
	if err != nil {
		return nil, err
	}
	member := claim.Attempt.Member
	if member == nil {
		rendered, err := planners.single(j, claim.Node.Facts)
		if err != nil {
			return nil, renderError{err}
		}
		return rendered, nil
	}
	renderGang := sync.OnceValues(func() ([]*plan.Plan, error) { return planners.gang(j, claim.GangHosts) })
	if earlier, found, _ := c.gangPlans.PeekOrAdd(gangLoad{member.Gang, j.ID}, renderGang); found {
		renderGang = earlier
	}
	plans, err := renderGang()
	if err != nil {
		return nil, renderError{err}
	}
	own := *plans[member.Index] // the caller sets some of its fields
	return &own, nil
}

// A gangLoad is one of the jobs that a gang runs.
type gangLoad struct {
	gang job.GangID
	job  job.ID
}

// A gangPlanCache holds the plans of the latest gangs. They are rendered together, and the members claim them at once.
type gangPlanCache = lru.Cache[gangLoad, func() ([]*plan.Plan, error)]

func newGangPlanCache() *gangPlanCache {
	cache, _ := lru.New[gangLoad, func() ([]*plan.Plan, error)](32) // it fails only for a size of 0
	return cache
}

// planners render the jobs of one sweep.
type planners struct {
	single submission.Planner
	gang   submission.GangPlanner
	// derive is set only if the sweep's search adds jobs.
	derive submission.Deriver
}

// A plannerCache holds the planners of the latest sweeps, since loading a
// sweep's recipes takes far longer than rendering a plan.
type plannerCache = lru.Cache[job.SweepID, planners]

func newPlannerCache() *plannerCache {
	cache, _ := lru.New[job.SweepID, planners](16) // it fails only for a size of 0
	return cache
}

func (c *Controller) plannersOf(ctx context.Context, id job.SweepID) (planners, error) {
	if cached, ok := c.planners.Get(id); ok {
		return cached, nil
	}
	req, err := c.store.Request(ctx, id)
	if err != nil {
		return planners{}, err
	}
	loaded := planners{single: req.Planner(), gang: req.GangPlanner()}
	if req.Search.AddsJobs() {
		loaded.derive = req.Deriver()
	}
	c.planners.Add(id, loaded)
	return loaded, nil
}
