package api

import (
	"context"
	"net/url"
	"time"

	"gpusweep/internal/job"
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

	Fingerprint string `query:"fingerprint" doc:"Count only failures with this fingerprint"`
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
	setUnlessZero(query, "fingerprint", f.Fingerprint)
	return query
}

// A CrashCount is how one node has done on one config or one set of traits, or how often it had one fingerprint.
type CrashCount struct {
	Node     string `json:"node"`
	Work     string `json:"work"`
	Failed   int    `json:"failed"`
	Attempts int    `json:"attempts"`
}

// Crashes counts attempts by node and by what the second argument names: "config", "traits" or "fingerprint".
func (c *Client) Crashes(ctx context.Context, f CrashFilter, by string) ([]CrashCount, error) {
	query := f.query()
	setUnlessZero(query, "by", by)
	return listAll[CrashCount](ctx, c, "/crashes", query)
}

// A CrashGroup is the failures that have one fingerprint. One on many nodes points at
// what they ran, and one on a single node under many configs points at that node.
type CrashGroup struct {
	Fingerprint string    `json:"fingerprint"`
	Failed      int       `json:"failed"`
	Nodes       []string  `json:"nodes"`
	Configs     []string  `json:"configs"`
	FirstAt     time.Time `json:"first_at"`
	LastAt      time.Time `json:"last_at"`

	Example  job.AttemptID `json:"example" doc:"The latest of the attempts"`
	Class    string        `json:"class" doc:"That of the example"`
	Evidence string        `json:"evidence" doc:"The example's deciding line"`
}

// CrashGroups groups failures by fingerprint, the commonest first.
func (c *Client) CrashGroups(ctx context.Context, f CrashFilter) ([]CrashGroup, error) {
	return listAll[CrashGroup](ctx, c, "/crashes/groups", f.query())
}
