package web

import (
	"context"
	"net/http"
	"slices"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

type nodeView struct {
	*nodeRow
	Traits   []traitRow
	Events   []store.Event
	Attempts []job.Attempt
	// LastFailed is the job that a diagnosis would rerun.
	LastFailed job.ID
}

type traitRow struct {
	Trait         job.Trait
	With, Without ratio
}

func (s *site) node(ctx context.Context, r *http.Request) (*nodeView, error) {
	p, err := s.store.Profile(ctx, r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	v := &nodeView{nodeRow: newNodeRow(*p)}
	for _, trait := range job.AllTraits {
		v.Traits = append(v.Traits, traitRow{
			Trait:   trait,
			With:    ratioOf(p.Record.Count(func(t node.Total) bool { return t.Traits.Has(trait) })),
			Without: ratioOf(p.Record.Count(func(t node.Total) bool { return !t.Traits.Has(trait) })),
		})
	}
	if v.Attempts, err = s.store.NodeAttempts(ctx, p.Name, health.Window); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(v.Attempts, func(a job.Attempt) bool { return a.State == job.Crashed }); i >= 0 {
		v.LastFailed = v.Attempts[i].Job
	}
	v.Events, err = s.store.Events(ctx, p.Name, store.Page{Limit: health.Window})
	return v, err
}

// Has reports whether the node has a case in a state.
func (v *nodeView) Has(state node.State) bool {
	return slices.ContainsFunc(v.Cases, func(c node.Case) bool { return c.State == state })
}
