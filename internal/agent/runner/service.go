package runner

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"time"

	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

const (
	// stopGrace is how long a server gets to release its GPUs in good order.
	stopGrace    = time.Minute
	probeTimeout = 10 * time.Second
)

// direct asks a service on this host, and so uses no proxy.
var direct = &http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

// A service is a running server or sidecar.
type service struct {
	*process.Process
	name string
	log  *os.File
	// health is the URL that answers 200 when the service is ready, if it has one.
	health string
	// readyWithin is how long it may take to get ready or, without a URL, how long it must stay alive.
	readyWithin time.Duration
}

func logName(service string) string { return service + ".log" }

// start starts a service. Its exit, whenever that comes, aborts the run.
func (r *run) start(ctx context.Context, p plan.Process) (*service, error) {
	cmd, err := r.command(ctx, p)
	if err != nil {
		return nil, err
	}
	health, err := r.expand(ctx, p.Ready.URL)
	if err != nil {
		return nil, err
	}
	log, err := r.openLog(logName(p.Name))
	if err != nil {
		return nil, err
	}
	cmd.Stdout = log
	cmd.Stderr = log
	started, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	s := &service{Process: started, name: p.Name, log: log, health: health, readyWithin: p.Ready.Timeout.Duration()}
	r.services = append(r.services, s)
	go func() { r.abort(s.awaitExit()) }()
	return s, nil
}

// failure returns an error about the service that points to its log.
func (s *service) failure(format string, args ...any) error {
	return &loggedError{fmt.Errorf("the %s %s", s.name, fmt.Sprintf(format, args...)), logName(s.name)}
}

// awaitExit returns, as a failure, how the service ended.
func (s *service) awaitExit() error {
	if err := s.Err(); err != nil {
		return s.failure("died (%v)", err)
	}
	return s.failure("exited")
}

// await waits until the service is ready.
func (s *service) await(ctx context.Context) error {
	if s.health == "" {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(s.readyWithin):
			return nil
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.readyWithin, s.failure("was not ready after %s", s.readyWithin))
	defer cancel()
	return poll(ctx, func() bool { return s.healthy(ctx) })
}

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

func (s *service) stop() {
	if s.Exited(0) {
		return
	}
	// This tells readers of the log, and the classifier, that errors from here on are our doing.
	fmt.Fprintf(s.log, "\n%sstopping the %s\n", logPrefix, s.name)
	s.Stop(syscall.SIGTERM, stopGrace)
}
