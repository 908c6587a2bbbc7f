package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"gpusweep/internal/access"
)

// An AuditEntry is one request for a change.
type AuditEntry struct {
	ID     int64     `json:"id" doc:"Its place in the log"`
	At     time.Time `json:"at" doc:"When the request came"`
	Actor  string    `json:"actor" doc:"The token's name; empty without authentication"`
	Source string    `json:"source" doc:"The address that it came from"`
	Action string    `json:"action" doc:"The operation's id"`
	Path   string    `json:"path" doc:"The request's path"`
	Status int       `json:"status" doc:"0 if the orchestrator stopped before it knew"`
	Detail string    `json:"detail,omitempty" doc:"What the path does not say, such as the reason given"`
}

// A SetAside is a message from an agent that could not be acted on.
type SetAside struct {
	ID     int64     `json:"id" doc:"Its place in the list"`
	At     time.Time `json:"at" doc:"When it was set aside"`
	Node   string    `json:"node" doc:"The node that sent it"`
	Source string    `json:"source" doc:"The kind of request, or an attempt's journal"`
	Reason string    `json:"reason" doc:"Why it could not be acted on"`
	Data   string    `json:"data" doc:"The message as it came"`
}

// Tokens lists the live tokens.
func (c *Client) Tokens(ctx context.Context) ([]access.Token, error) {
	return listAll[access.Token](ctx, c, "/tokens", nil)
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, grant access.Grant) (*access.Issued, error) {
	return send[access.Issued](ctx, c, http.MethodPost, "/tokens", grant)
}

// RevokeToken ends the live token of a name, and those of the pilots that were admitted with it.
func (c *Client) RevokeToken(ctx context.Context, name string) (*access.Token, error) {
	return send[access.Token](ctx, c, http.MethodDelete, "/tokens/"+url.PathEscape(name), noBody)
}

// RevokeTokenKeepingPilots ends the live token of a name, and no other.
func (c *Client) RevokeTokenKeepingPilots(ctx context.Context, name string) (*access.Token, error) {
	return send[access.Token](ctx, c, http.MethodDelete, "/tokens/"+url.PathEscape(name)+"?keep_pilots=true", noBody)
}

// Audit lists the requests for changes, the latest first.
func (c *Client) Audit(ctx context.Context) ([]AuditEntry, error) {
	return listAll[AuditEntry](ctx, c, "/audit", nil)
}

// SetAside lists the agents' messages that could not be acted on, the latest first.
func (c *Client) SetAside(ctx context.Context) ([]SetAside, error) {
	return listAll[SetAside](ctx, c, "/set-aside", nil)
}
