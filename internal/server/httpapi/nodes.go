package httpapi

import (
	"context"
	"slices"
	"strconv"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/fleet"
	"gpusweep/internal/health"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

func (s *server) nodeRoutes() {
	route(s, operation(access.Viewer, "GET /nodes", "list-nodes", "List nodes"), s.listNodes)
	route(s, operation(access.Viewer, "GET /nodes/{name}", "get-node", "Get a node with its history"), s.getNode)
	route(s, operation(access.Operator, "POST /nodes/{name}/cordon", "cordon-node", "Keep work off a node"),
		s.instruct(health.Cordon))
	route(s, operation(access.Operator, "POST /nodes/{name}/uncordon", "uncordon-node", "Lift a cordon"),
		s.instruct(health.Uncordon))
	route(s, operation(access.Operator, "POST /nodes/{name}/release", "release-node", "Release a node from quarantine"),
		s.instruct(health.Release))
	route(s, operation(access.Operator, "POST /nodes/{name}/remove", "remove-node",
		"Remove a retired node, and keep its history"), s.removeNode)
	route(s, operation(access.Viewer, "GET /events", "list-events", "List changes of verdict, the latest first"),
		s.listEvents)
}

type listNodesInput struct {
	Pool   string `query:"pool" doc:"Keep only the nodes of this pool"`
	Label  string `query:"label" doc:"Keep only the nodes that have this label"`
	State  string `query:"state" doc:"Keep only the nodes in this state, such as quarantined"`
	Online string `query:"online" enum:"true,false" doc:"Keep only the nodes that are online, or only those that are not"`
}

func (in *listNodesInput) excludes(p node.Profile) bool {
	differs := func(wanted, value string) bool { return wanted != "" && wanted != value }
	lacksLabel := in.Label != "" && !slices.Contains(p.Labels, in.Label)
	return lacksLabel || differs(in.Pool, p.Pool) || differs(in.State, string(p.State)) ||
		differs(in.Online, strconv.FormatBool(p.Online))
}

func (s *server) listNodes(ctx context.Context, in *listNodesInput) (api.List[node.Profile], error) {
	profiles, err := s.store.Profiles(ctx)
	return unpaged(slices.DeleteFunc(profiles, in.excludes)), err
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
func (s *server) instruct(
	instruction health.Instruction,
) func(context.Context, *namedWith[fleet.Order]) (*node.Profile, error) {
	return func(ctx context.Context, in *namedWith[fleet.Order]) (*node.Profile, error) {
		return s.control.Instruct(ctx, in.Name, instruction, signed(ctx, in.Body))
	}
}

func (s *server) removeNode(ctx context.Context, in *namedWith[fleet.Order]) (*node.Profile, error) {
	return s.control.RemoveNode(ctx, in.Name, signed(ctx, in.Body))
}

// signed puts the caller's name to an order, and the order in the audit log.
func signed(ctx context.Context, order fleet.Order) fleet.Order {
	order.By = access.Name(ctx, order.By)
	scope := ""
	if order.Trait != "" {
		scope = " for " + string(order.Trait)
	}
	audit(ctx, "by %s%s: %s", order.By, scope, order.Reason)
	return order
}

type listEventsInput struct {
	fleet.EventFilter
	Paging
}

func (s *server) listEvents(ctx context.Context, in *listEventsInput) (api.List[fleet.Event], error) {
	events, err := s.store.FindEvents(ctx, in.EventFilter, in.page())
	return paged(in.Paging, events, func(e *fleet.Event) int64 { return e.ID }), err
}
