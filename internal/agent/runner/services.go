package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

const (
	// StopGrace is how long a server gets to release its GPUs in good order.
	StopGrace    = time.Minute
	probeTimeout = 10 * time.Second
)

// A service is a running server or sidecar.
type service struct {
	*process.Process
	name   string
	log    *os.File
	health string
}

func (s *service) failure(format string, args ...any) error {
	return &loggedError{fmt.Errorf("the %s %s", s.name, fmt.Sprintf(format, args...)), s.name + ".log"}
}

func (s *service) death() error {
	if err := s.Err(); err != nil {
		return s.failure("died (%v)", err)
	}
	return s.failure("exited")
}

func (r *run) startSidecars(ctx context.Context) error {
	return r.startAll(ctx, slices.DeleteFunc(slices.Clone(r.plan.Sidecars), func(p plan.Process) bool { return p.AfterServer }))
}

func (r *run) startServer(ctx context.Context) error {
	if err := r.startAll(ctx, []plan.Process{r.plan.Server}); err != nil {
		return err
	}
	if url, err := r.expand(ctx, r.plan.Workload.EngineURL); err == nil {
		r.measurement.Environment.Engine = engineVersion(ctx, url)
	}
	return r.startAll(ctx, slices.DeleteFunc(slices.Clone(r.plan.Sidecars), func(p plan.Process) bool { return !p.AfterServer }))
}

// startAll starts processes together and waits until each is ready.
func (r *run) startAll(ctx context.Context, processes []plan.Process) error {
	first := len(r.services)
	for _, p := range processes {
		if err := r.start(ctx, p); err != nil {
			return fmt.Errorf("starting the %s: %w", p.Name, err)
		}
	}
	for i, s := range r.services[first:] {
		if err := s.await(ctx, processes[i].Ready.Timeout.Duration()); err != nil {
			return err
		}
		r.logf("the %s is ready", s.name)
	}
	return nil
}

func (r *run) start(ctx context.Context, p plan.Process) error {
	cmd, err := r.command(ctx, p)
	if err != nil {
		return err
	}
	s := &service{name: p.Name}
	if s.health, err = r.expand(ctx, p.Ready.URL); err != nil {
		return err
	}
	if s.log, err = os.OpenFile(r.dir.Path(rundir.OutputDir, p.Name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = s.log, s.log
	if s.Process, err = process.Start(cmd); err != nil {
		return errors.Join(err, s.log.Close())
	}
	r.services = append(r.services, s)
	go func() { r.abort(s.death()) }()
	return nil
}

func (s *service) await(ctx context.Context, limit time.Duration) error {
	if s.health == "" {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(limit):
			return nil
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, s.failure("was not ready after %s", limit))
	defer cancel()
	return poll(ctx, func() bool { return s.healthy(ctx) })
}

var direct = &http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

func (s *service) healthy(ctx context.Context) bool {
	if s.health == "" {
		return !s.Exited(0)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.health, nil)
	if err != nil {
		return false
	}
	resp, err := direct.Do(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func (r *run) stopServices() {
	for _, s := range slices.Backward(r.services) {
		if !s.Exited(0) {
			// Tells readers of the log, and the classifier, that errors from here on are our doing.
			fmt.Fprintf(s.log, "\n%sstopping the %s\n", LogPrefix, s.name)
		}
		s.Stop(syscall.SIGTERM, StopGrace)
		s.log.Close()
	}
}
