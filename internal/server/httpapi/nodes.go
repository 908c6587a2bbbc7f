package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

type named struct {
	Name string `path:"name"`
}

type namedWith[T any] struct {
	Name string `path:"name"`
	Body T
}

func (s *server) nodeRoutes(router huma.API) {
	route(router, http.MethodGet, "/nodes", "list-nodes", "List nodes", func(ctx context.Context, _ *struct{}) (api.List[node.Profile], error) {
		profiles, err := s.store.Profiles(ctx)
		return whole(profiles), err
	})
	route(router, http.MethodGet, "/nodes/{name}", "get-node", "Get a node with its history", s.getNode)
	route(router, http.MethodPost, "/nodes/{name}/cordon", "cordon-node", "Keep work off a node", s.instruct(health.Cordon))
	route(router, http.MethodPost, "/nodes/{name}/uncordon", "uncordon-node", "Lift a cordon", s.instruct(health.Uncordon))
	route(router, http.MethodPost, "/nodes/{name}/release", "release-node", "Release a node from quarantine", s.instruct(health.Release))

	route(router, http.MethodGet, "/crashes", "count-crashes", "Count failures by node and by config or traits", func(ctx context.Context, in *struct {
		By string `query:"by" enum:"config,traits"`
		api.CrashFilter
	},
	) (api.List[api.CrashCount], error) {
		counts, err := s.store.Crashes(ctx, in.CrashFilter, in.By == "traits")
		return whole(counts), err
	})

	route(router, http.MethodGet, "/pools", "list-pools", "List pools with their holds and outages", func(ctx context.Context, _ *struct{}) (api.List[api.Pool], error) {
		pools, err := s.store.Pools(ctx)
		return whole(pools), err
	})
	route(router, http.MethodPut, "/pools/{name}/reference", "set-reference", "Name a pool's reference job", func(ctx context.Context, in *namedWith[api.Reference]) (*api.Pool, error) {
		defer s.control.Kick()
		audit(ctx, "to %s", in.Body.Job)
		return s.store.SetReference(ctx, in.Name, in.Body.Job)
	})
	route(router, http.MethodPost, "/pools/{name}/resume", "resume-pool", "End a pool's pause or incident", func(ctx context.Context, in *namedWith[health.Order]) (*api.Pool, error) {
		defer s.control.Kick()
		return s.store.Resume(ctx, in.Name, signed(ctx, in.Body))
	})
	route(router, http.MethodGet, "/events", "list-events", "List changes of verdict, the latest first", func(ctx context.Context, in *struct {
		Subject string `query:"subject" doc:"A node, arm, image or pool"`
		Paging
	},
	) (api.List[api.Event], error) {
		events, err := s.store.Events(ctx, in.Subject, in.page())
		return paged(in.Paging, events, func(e *api.Event) int64 { return e.ID }), err
	})
}

func (s *server) getNode(ctx context.Context, in *named) (*api.NodeDetail, error) {
	profile, err := s.store.Profile(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	detail := &api.NodeDetail{Profile: *profile}
	if detail.Attempts, err = s.store.NodeAttempts(ctx, in.Name, health.Window); err == nil {
		detail.Events, err = s.store.Events(ctx, in.Name, store.Page{Limit: health.Window})
	}
	return detail, err
}

func (s *server) instruct(instruction health.Instruction) func(context.Context, *namedWith[health.Order]) (*node.Profile, error) {
	return func(ctx context.Context, in *namedWith[health.Order]) (*node.Profile, error) {
		defer s.control.Kick()
		if err := s.store.Instruct(ctx, in.Name, instruction, signed(ctx, in.Body)); err != nil {
			return nil, err
		}
		return s.store.Profile(ctx, in.Name)
	}
}

// signed puts the caller's name to an order.
func signed(ctx context.Context, order health.Order) health.Order {
	order.By = access.Name(ctx, order.By)
	audit(ctx, "by %s%s: %s", order.By, strings.TrimSuffix(" for "+string(order.Trait), " for "), order.Reason)
	return order
}
