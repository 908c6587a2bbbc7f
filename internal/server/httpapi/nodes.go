package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

func (s *server) nodeRoutes() {
	route(s, operation(access.Viewer, "GET /nodes", "list-nodes", "List nodes"), s.listNodes)
	route(s, operation(access.Viewer, "GET /nodes/{name}", "get-node", "Get a node with its history"), s.getNode)
	route(s, operation(access.Operator, "POST /nodes/{name}/cordon", "cordon-node", "Keep work off a node"), s.instruct(health.Cordon))
	route(s, operation(access.Operator, "POST /nodes/{name}/uncordon", "uncordon-node", "Lift a cordon"), s.instruct(health.Uncordon))
	route(s, operation(access.Operator, "POST /nodes/{name}/release", "release-node", "Release a node from quarantine"), s.instruct(health.Release))
	route(s, operation(access.Operator, "POST /nodes/{name}/remove", "remove-node", "Remove a retired node, and keep its history"), s.removeNode)
	route(s, operation(access.Viewer, "GET /events", "list-events", "List changes of verdict, the latest first"), s.listEvents)
}

func (s *server) listNodes(ctx context.Context, _ *noInput) (api.List[node.Profile], error) {
	profiles, err := s.store.Profiles(ctx)
	return unpaged(profiles), err
}

func (s *server) getNode(ctx context.Context, in *named) (*api.NodeDetail, error) {
	profile, err := s.store.Profile(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	attempts, err := s.store.NodeAttempts(ctx, in.Name, health.Window)
	if err != nil {
		return nil, err
	}
	events, err := s.store.Events(ctx, in.Name, store.Page{Limit: health.Window})
	if err != nil {
		return nil, err
	}
	return &api.NodeDetail{Profile: *profile, Attempts: attempts, Events: events}, nil
}

// instruct returns the handler that carries out one kind of order.
func (s *server) instruct(instruction health.Instruction) func(context.Context, *namedWith[health.Order]) (*node.Profile, error) {
	return func(ctx context.Context, in *namedWith[health.Order]) (*node.Profile, error) {
		return s.control.Instruct(ctx, in.Name, instruction, signed(ctx, in.Body))
	}
}

func (s *server) removeNode(ctx context.Context, in *namedWith[health.Order]) (*node.Profile, error) {
	return s.control.RemoveNode(ctx, in.Name, signed(ctx, in.Body))
}

// signed puts the caller's name to an order, and the order in the audit log.
func signed(ctx context.Context, order health.Order) health.Order {
	order.By = access.Name(ctx, order.By)
	scope := ""
	if order.Trait != "" {
		scope = " for " + string(order.Trait)
	}
	audit(ctx, "by %s%s: %s", order.By, scope, order.Reason)
	return order
}

type listEventsInput struct {
	Subject string `query:"subject" doc:"A node, arm, image or pool"`
	Paging
}

func (s *server) listEvents(ctx context.Context, in *listEventsInput) (api.List[api.Event], error) {
	events, err := s.store.Events(ctx, in.Subject, in.page())
	return paged(in.Paging, events, func(e *api.Event) int64 { return e.ID }), err
}
