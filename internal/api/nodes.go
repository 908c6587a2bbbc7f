package api

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// A NodeDetail is a node with its latest attempts and verdicts.
type NodeDetail struct {
	node.Profile
	Attempts []job.Attempt `json:"attempts" doc:"The node's latest attempts"`
	Events   []fleet.Event `json:"events" doc:"The node's latest events"`
}

// Nodes lists the fleet.
func (c *Client) Nodes(ctx context.Context) ([]node.Profile, error) {
	return listAll[node.Profile](ctx, c, "/nodes", nil)
}

// Node returns a node with its history.
func (c *Client) Node(ctx context.Context, name string) (*NodeDetail, error) {
	return get[NodeDetail](ctx, c, "/nodes/"+url.PathEscape(name))
}

// Cordon keeps work off a node.
func (c *Client) Cordon(ctx context.Context, name string, order fleet.Order) (*node.Profile, error) {
	return send[node.Profile](ctx, c, http.MethodPost, "/nodes/"+url.PathEscape(name)+"/cordon", order)
}

// Uncordon lifts a cordon.
func (c *Client) Uncordon(ctx context.Context, name string, order fleet.Order) (*node.Profile, error) {
	return send[node.Profile](ctx, c, http.MethodPost, "/nodes/"+url.PathEscape(name)+"/uncordon", order)
}

// Release lets a node out of quarantine.
func (c *Client) Release(ctx context.Context, name string, order fleet.Order) (*node.Profile, error) {
	return send[node.Profile](ctx, c, http.MethodPost, "/nodes/"+url.PathEscape(name)+"/release", order)
}

// RemoveNode takes a retired node out of the fleet, and keeps its history.
func (c *Client) RemoveNode(ctx context.Context, name string, order fleet.Order) (*node.Profile, error) {
	return send[node.Profile](ctx, c, http.MethodPost, "/nodes/"+url.PathEscape(name)+"/remove", order)
}

// Events lists the changes of verdict on a subject, or on all with "", the latest first.
func (c *Client) Events(ctx context.Context, subject string) ([]fleet.Event, error) {
	query := url.Values{}
	setUnlessZero(query, "subject", subject)
	return listAll[fleet.Event](ctx, c, "/events", query)
}
