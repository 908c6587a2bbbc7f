// Package process starts, signals and finds child processes. It is the one
// place that knows about process groups and TERM-then-KILL.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// killWait bounds the wait after SIGKILL, which a process stuck in a driver ignores.
const killWait = 5 * time.Second

// ErrCannotMount says that this process may not give a child mounts of its own, which takes root on Linux.
var ErrCannotMount = errors.New("cannot make a private mount")

// A Process is a running command that leads its own process group, so that a
// terminal's Ctrl-C reaches only its parent.
type Process struct {
	pid  int
	done chan struct{}
	err  error
}

// Start starts cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{pid: cmd.Process.Pid, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.pid }

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err says how the process exited. It blocks until then.
func (p *Process) Err() error {
	<-p.done
	return p.err
}

// Exited waits up to limit for the process to exit, and reports whether it has.
func (p *Process) Exited(limit time.Duration) bool {
	select {
	case <-p.done:
	case <-time.After(limit):
	}
	// When both are ready, a select picks either, so look again.
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Stop sends the process a signal, and kills its group if it is still there after grace.
func (p *Process) Stop(signal syscall.Signal, grace time.Duration) {
	if p.Exited(0) {
		return
	}
	_ = syscall.Kill(p.pid, signal) // it may have just exited
	if !p.Exited(grace) {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
		p.Exited(killWait)
	}
}

// Run runs cmd to its end, or kills its group when ctx ends. Unlike
// exec.CommandContext, it returns even if the process cannot be killed.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	p, err := Start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.Stop(syscall.SIGTERM, 0)
		return context.Cause(ctx)
	}
}

// Output runs a command with a time limit and returns its standard output.
func Output(ctx context.Context, limit time.Duration, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := Run(ctx, cmd)
	if ctx.Err() != nil { // the buffers may still be in use
		return nil, fmt.Errorf("%s: %w", name, context.Cause(ctx))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %.300s", name, err, strings.TrimSpace(stderr.String()+stdout.String()))
	}
	return stdout.Bytes(), nil
}

// Sibling finds one of the project's other binaries.
func Sibling(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("looking for the %s binary: %w", name, err)
	}
	path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name))
	if err != nil {
		return "", fmt.Errorf("this needs the %s binary beside this one; `make build` builds all three", name)
	}
	return path, nil
}
