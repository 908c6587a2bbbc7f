package embedded

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"gpusweep/internal/process"
)

// startLimit allows for recovery after a crash.
const startLimit = 2 * time.Minute

// Postgres is a private cluster. It listens only on a socket that no other user can reach.
type Postgres struct {
	owner
	bin, data, sockets string
	settings           []string

	stop context.CancelFunc
	done chan struct{}
}

// StartPostgres starts the cluster in dir, creating it the first time, and
// restarts it if it dies. Settings are "name=value".
func StartPostgres(ctx context.Context, dir string, settings ...string) (_ *Postgres, err error) {
	p := &Postgres{settings: settings, done: make(chan struct{})}
	if p.data, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	major, _ := os.ReadFile(filepath.Join(p.data, "PG_VERSION")) // absent before initdb
	if p.bin, err = findPostgres(string(bytes.TrimSpace(major))); err != nil {
		return nil, err
	}
	if p.owner, err = ownerFor(p.data); err != nil {
		return nil, err
	}
	if major == nil {
		if err := p.create(ctx); err != nil {
			return nil, err
		}
	}
	p.stopOrphan()
	// A socket's path may be about 100 bytes, which rules out the data directory and macOS's TMPDIR.
	// Under systemd, /tmp may be private, and pg_dump must reach the socket.
	if p.sockets, err = os.MkdirTemp(cmp.Or(os.Getenv("RUNTIME_DIRECTORY"), "/tmp"), "gpusweep-pg-"); err != nil {
		return nil, err
	}
	server, err := p.launch(ctx)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(p.sockets))
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go p.supervise(ctx, server)
	return p, nil
}

// URL connects to a database of the cluster.
func (p *Postgres) URL(database string) string {
	return "postgres://postgres@/" + database + "?port=5432&sslmode=disable&host=" + url.QueryEscape(p.sockets)
}

// Stop shuts the cluster down cleanly.
func (p *Postgres) Stop() {
	p.stop()
	<-p.done
	_ = os.RemoveAll(p.sockets) // only an empty directory is at stake
}

// create builds the cluster beside its place, so that an interrupted initdb leaves none.
func (p *Postgres) create(ctx context.Context) error {
	fresh := p.data + ".new"
	if err := errors.Join(os.MkdirAll(filepath.Dir(fresh), 0o755), os.RemoveAll(fresh), p.makeDir(fresh)); err != nil {
		return err
	}
	args := []string{"-D", fresh, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C"}
	if slices.Contains(p.settings, "fsync=off") {
		args = append(args, "--no-sync")
	}
	var output bytes.Buffer
	cmd := p.command(filepath.Join(p.bin, "initdb"), args...)
	cmd.Stderr = &output
	if err := process.Run(ctx, cmd); err != nil {
		return fmt.Errorf("initdb in %s: %w\n%s", fresh, err, &output)
	}
	return os.Rename(fresh, p.data)
}

// stopOrphan stops a server left by an orchestrator that was killed. That its
// private socket answers is what shows the recorded pid to be still its own.
func (p *Postgres) stopOrphan() {
	record, _ := os.ReadFile(filepath.Join(p.data, "postmaster.pid")) // absent after a clean stop
	lines := strings.Split(string(record), "\n")
	if len(lines) < 5 || !strings.Contains(lines[4], "gpusweep-pg-") {
		return
	}
	pid, _ := strconv.Atoi(lines[0])
	if conn, err := net.Dial("unix", filepath.Join(lines[4], ".s.PGSQL.5432")); err == nil && pid > 1 {
		conn.Close()
		_ = syscall.Kill(pid, syscall.SIGINT) // if it stays, the launch says so
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if _, alive := process.Lookup(pid); !alive {
				break
			}
		}
	}
	_ = os.Remove(lines[4]) // only if it is empty
}

func (p *Postgres) launch(ctx context.Context) (*process.Process, error) {
	logPath := p.data + ".log"
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if err := p.makeDir(p.sockets); err != nil {
		return nil, err
	}
	args := []string{"-D", p.data, "-k", p.sockets, "-p", "5432", "-c", "listen_addresses="}
	for _, s := range p.settings {
		args = append(args, "-c", s)
	}
	cmd := p.command(filepath.Join(p.bin, "postgres"), args...)
	cmd.Stdout, cmd.Stderr = log, log
	process.SignalOnParentDeath(cmd.SysProcAttr, syscall.SIGINT)
	server, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for !server.Exited(20*time.Millisecond) && ctx.Err() == nil {
		if conn, err := pgconn.Connect(ctx, p.URL("postgres")); err == nil {
			_ = conn.Close(ctx) // the server answers, which is all that was asked
			return server, nil
		}
	}
	server.Stop(syscall.SIGINT, time.Minute)
	logged, _ := os.ReadFile(logPath) // the path is given in any case
	tail := logged[max(len(logged)-600, 0):]
	return nil, fmt.Errorf("the embedded Postgres did not start; %s ends:\n%s", logPath, tail)
}

func (p *Postgres) supervise(ctx context.Context, server *process.Process) {
	defer close(p.done)
	for {
		select {
		case <-ctx.Done():
			server.Stop(syscall.SIGINT, time.Minute) // a fast, clean shutdown
			return
		case <-server.Done():
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		slog.Warn("restarting the embedded Postgres", "cause", server.Err())
		if restarted, err := p.launch(ctx); err == nil {
			server = restarted
		}
	}
}
