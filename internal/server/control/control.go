// Package control is the orchestrator's moving parts: it answers agents, runs
// the dispatch, expiry and retention loops, and carries out users' requests.
//
// There is no leader. Any number of controllers can share a database.
package control

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"gpusweep/internal/bus"
	"gpusweep/internal/health"
	"gpusweep/internal/store"
	"gpusweep/internal/yamlfile"
)

// DefaultLease is how long a node may be silent before its job is requeued.
const DefaultLease = 2 * time.Minute

// passTimeout ends a pass that the database has left hanging.
const passTimeout = 30 * time.Second

// Config is what an operator sets.
type Config struct {
	Lease  time.Duration
	Policy health.Policy
	// Recipes returns the library. It is called for each submission, so a new
	// recipe needs no restart.
	Recipes    func() ([]yamlfile.File, error)
	Signatures []yamlfile.File
	// LogRetention is how long attempts' files are kept, or 0 for ever.
	LogRetention time.Duration
	// Disconnect, if set, drops a node's connections to NATS, so that it must authenticate again.
	Disconnect func(node string)
}

// A Controller joins the store to the bus.
type Controller struct {
	Config
	store   *store.Store
	bus     *bus.Conn
	kick    chan struct{}
	checked checked
	kicked  kicked
	deaf    chan string
}

// New returns a controller that is not yet running.
func New(cfg Config, s *store.Store, b *bus.Conn) *Controller {
	return &Controller{Config: cfg, store: s, bus: b, kick: make(chan struct{}, 1), deaf: make(chan string, 1024)}
}

// heartbeatInterval lets a node miss several heartbeats within its lease.
func (c *Controller) heartbeatInterval() time.Duration { return min(c.Lease/8, 5*time.Second) }

// Run works until ctx ends. It outlasts any outage of Postgres or NATS.
func (c *Controller) Run(ctx context.Context) error {
	c.bus.Rejected = c.putAside
	if err := errors.Join(bus.Heartbeats.Serve(ctx, c.bus, c.heartbeat), bus.Claims.Serve(ctx, c.bus, c.claim), bus.Chunks.Serve(ctx, c.bus, c.ingest)); err != nil {
		return err
	}
	var loops sync.WaitGroup
	loops.Go(func() { loop(ctx, "dispatch", c.heartbeatInterval(), c.kick, c.dispatch) })
	loops.Go(func() { loop(ctx, "expiry", c.heartbeatInterval(), nil, c.expire) })
	loops.Go(func() { loop(ctx, "retention", retentionInterval, nil, c.prune) })
	loops.Go(func() { c.makeQueues(ctx) })
	loops.Wait()
	return nil
}

// Ready returns why the controller cannot work now, or nil.
func (c *Controller) Ready(ctx context.Context) error {
	return errors.Join(c.store.Ping(ctx), c.bus.Ping(ctx))
}

func loop(ctx context.Context, name string, interval time.Duration, kick <-chan struct{}, pass func(context.Context) error) {
	failing := false
	for tick := time.Tick(interval); ; {
		limited, cancel := context.WithTimeout(ctx, passTimeout)
		err := pass(limited)
		if cancel(); err != nil && !failing && ctx.Err() == nil {
			slog.Warn(name+" failed; retrying", "cause", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-kick:
		}
	}
}

// notify tells nodes about attempts. If that fails, their heartbeats will.
func (c *Controller) notify(notices []store.Notice) {
	for _, n := range notices {
		_ = c.bus.Notify(n.Node, n.Attempt)
	}
}
