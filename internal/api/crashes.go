package api

import (
	"context"
	"net/url"
)

// A CrashFilter selects attempts that passed or failed. A zero field matches any.
type CrashFilter struct {
	Hours  int    `query:"hours" minimum:"0" maximum:"1000000" doc:"Only attempts that ended this recently"`
	Pool   string `query:"pool"`
	Image  string `query:"image"`
	Node   string `query:"node"`
	Class  string `query:"class" doc:"Count only failures of this class"`
	Config string `query:"config"`
	Traits string `query:"traits" doc:"The job's traits, joined by commas, or none"`
}

func (f CrashFilter) query() url.Values {
	query := url.Values{}
	setUnlessZero(query, "hours", f.Hours)
	setUnlessZero(query, "pool", f.Pool)
	setUnlessZero(query, "image", f.Image)
	setUnlessZero(query, "node", f.Node)
	setUnlessZero(query, "class", f.Class)
	setUnlessZero(query, "config", f.Config)
	setUnlessZero(query, "traits", f.Traits)
	return query
}

// A CrashCount is how one node has done on one config, or on one set of traits.
type CrashCount struct {
	Node     string `json:"node"`
	Work     string `json:"work"`
	Failed   int    `json:"failed"`
	Attempts int    `json:"attempts"`
}

// Crashes counts attempts by node and by what the second argument names: "config" or "traits".
func (c *Client) Crashes(ctx context.Context, f CrashFilter, by string) ([]CrashCount, error) {
	query := f.query()
	setUnlessZero(query, "by", by)
	return listAll[CrashCount](ctx, c, "/crashes", query)
}
