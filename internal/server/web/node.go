package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

type nodeView struct {
	*nodeRow
	Traits   []traitRow
	Timeline []moment
	// LastFailed is the job that a diagnosis would rerun.
	LastFailed job.ID
}

// A moment is an attempt or a change of verdict.
type moment struct {
	At      time.Time
	Attempt *job.Attempt
	Event   *api.Event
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
	attempts, attemptErr := s.store.NodeAttempts(ctx, p.Name, health.Window)
	events, eventErr := s.store.Events(ctx, p.Name, store.Page{Limit: health.Window})
	for _, a := range attempts {
		if v.Timeline = append(v.Timeline, moment{At: a.CreatedAt, Attempt: &a}); a.State == job.AttemptFailed {
			v.LastFailed = cmp.Or(v.LastFailed, a.Job)
		}
	}
	for _, e := range events {
		v.Timeline = append(v.Timeline, moment{At: e.At, Event: &e})
	}
	slices.SortStableFunc(v.Timeline, func(a, b moment) int { return b.At.Compare(a.At) })
	return v, errors.Join(attemptErr, eventErr)
}

// Has reports whether the node has a case in a state.
func (v *nodeView) Has(state node.State) bool {
	return slices.ContainsFunc(v.Cases, func(c node.Case) bool { return c.State == state })
}
