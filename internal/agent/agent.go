// Package agent is the daemon on a GPU host. It keeps the node's lease, claims
// attempts, watches over their sandboxes and ships what they write.
//
// All of its state is on disk, so it can be killed at any moment and a new
// agent carries on with the same attempt.
package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gofrs/flock"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

const (
	// retryInterval is the pause before repeating whatever failed.
	retryInterval = time.Second
	starting      = "the agent is starting"
)

// Config is what an operator says about a host.
type Config struct {
	Host
	Bus    bus.Config
	Name   string
	Labels []string
	// AttemptsSize bounds the directories of past attempts, in bytes.
	AttemptsSize int64
	// Pilot is set if the agent runs in a Slurm job.
	Pilot *Pilot
	// Metrics, if set, is given the agent's metrics.
	Metrics prometheus.Registerer
}

type agent struct {
	Config
	conn     *bus.Conn
	instance string

	facts   atomic.Pointer[node.Facts]
	deaf    atomic.Bool
	offers  chan job.AttemptID
	beatNow chan struct{}
	probing singleflight.Group
	metrics *metrics

	mu      sync.Mutex
	holding job.AttemptID
}

// Run serves until ctx ends. A running attempt is left running, except by a
// pilot, whose host is about to be someone else's.
func Run(ctx context.Context, cfg Config) error {
	if err := node.CheckIdentity(cfg.Name, cfg.Labels); err != nil {
		return err
	}
	lock, err := lockWorkDir(cfg.WorkDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	a := &agent{Config: cfg, offers: make(chan job.AttemptID, 1), beatNow: make(chan struct{}, 1)}
	a.metrics = newMetrics(cfg.Metrics, func() bool { return a.report().Facts.Unready == "" })
	if a.instance, err = persistentToken(filepath.Join(cfg.WorkDir, "instance")); err != nil {
		return err
	}
	if a.conn, err = bus.ConnectAgent(cfg.Bus, cfg.Name); err != nil {
		return err
	}
	defer a.conn.Close()
	a.deaf.Store(true)
	a.facts.Store(&node.Facts{GPUError: "not probed yet", Unready: starting})

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return a.heartbeat(running) })
	group.Go(func() error { return a.work(running) })
	for _, loop := range []func(context.Context){a.watchHost, a.listen} {
		group.Go(func() error { loop(running); return nil })
	}
	if err := group.Wait(); a.Pilot == nil || err != nil && !errors.Is(err, errIdle) {
		return err
	}
	return a.leave(context.WithoutCancel(ctx))
}

func lockWorkDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Join(dir, attemptsDir), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "agent.lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, errors.Join(err, fmt.Errorf("another agent is using %s", dir))
	}
	return lock, nil
}

// persistentToken returns the random token in a file, making it the first time.
func persistentToken(path string) (string, error) {
	token, err := rundir.ReadJSON[string](path)
	if errors.Is(err, fs.ErrNotExist) {
		token = rand.Text()
		err = rundir.WriteJSON(path, token)
	}
	return token, err
}

// work attends to one attempt at a time, starting with any left by an earlier agent.
func (a *agent) work(ctx context.Context) error {
	for _, id := range unfinished(a.WorkDir) {
		a.attend(ctx, id)
	}
	for {
		var idle <-chan time.Time
		if a.Pilot != nil {
			idle = time.After(a.Pilot.IdleExit)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-idle:
			return errIdle
		case id := <-a.offers:
			a.attend(ctx, id)
		}
	}
}

func (a *agent) hold(id job.AttemptID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holding = id
}

func (a *agent) held() job.AttemptID {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.holding
}

// pause waits, and reports whether to carry on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// persist repeats an action until it works, and reports false if ctx ended first.
func persist(ctx context.Context, what string, action func() error) bool {
	for last := ""; ; {
		err := action()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		if err.Error() != last {
			slog.Warn(what+" failed; retrying", "cause", err)
		}
		if last = err.Error(); !pause(ctx, retryInterval) {
			return false
		}
	}
}
