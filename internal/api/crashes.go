package api

import (
	"context"
	"net/url"

	"gpusweep/internal/fleet"
)

func crashQuery(f fleet.CrashFilter) url.Values {
	query := url.Values{}
	setUnlessZero(query, "hours", f.Hours)
	setUnlessZero(query, "pool", f.Pool)
	setUnlessZero(query, "image", f.Image)
	setUnlessZero(query, "node", f.Node)
	setUnlessZero(query, "class", f.Class)
	setUnlessZero(query, "config", f.Config)
	setUnlessZero(query, "traits", f.Traits)
	setUnlessZero(query, "fingerprint", f.Fingerprint)
	return query
}

// Crashes counts attempts by node and by what the second argument names: "config", "traits" or "fingerprint".
func (c *Client) Crashes(ctx context.Context, f fleet.CrashFilter, by string) ([]fleet.CrashCount, error) {
	query := crashQuery(f)
	setUnlessZero(query, "by", by)
	return listAll[fleet.CrashCount](ctx, c, "/crashes", query)
}

// CrashGroups groups failures by fingerprint, the commonest first.
func (c *Client) CrashGroups(ctx context.Context, f fleet.CrashFilter) ([]fleet.CrashGroup, error) {
	return listAll[fleet.CrashGroup](ctx, c, "/crashes/groups", crashQuery(f))
}
