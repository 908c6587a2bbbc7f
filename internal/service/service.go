// Package service assembles an orchestrator from its parts.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"gpusweep/configs"
	"gpusweep/internal/api"
	"gpusweep/internal/bus"
	"gpusweep/internal/control"
	"gpusweep/internal/embedded"
	"gpusweep/internal/failure"
	"gpusweep/internal/health"
	"gpusweep/internal/recipes"
	"gpusweep/internal/store"
	"gpusweep/internal/web"
	"gpusweep/internal/yamlfile"
)

// Where the API and the embedded NATS listen by default.
const (
	DefaultListen     = "127.0.0.1:8080"
	DefaultNATSListen = "127.0.0.1:4222"
)

// Config is an orchestrator's settings. Without a URL, Postgres or NATS is
// embedded under DataDir.
type Config struct {
	Listen, NATSListen   string
	DataDir              string
	DatabaseURL, NATSURL string
	RecipesDir           string
	SignatureFiles       []string
	Lease                time.Duration
}

// A Service is a running orchestrator.
type Service struct {
	URL, NATSURL string

	failed  <-chan struct{}
	wait    func() error
	closers []func()
}

// Start brings an orchestrator up. ctx bounds the start only.
func Start(ctx context.Context, cfg Config) (_ *Service, err error) {
	s := &Service{NATSURL: cfg.NATSURL}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	settings, err := cfg.check()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.URL, s.closers = "http://"+listener.Addr().String(), append(s.closers, func() { listener.Close() })
	if err := s.embed(ctx, &cfg); err != nil {
		return nil, err
	}
	st, err := store.Open(ctx, cfg.DatabaseURL)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, st.Close)
	conn, err := bus.Connect(s.NATSURL)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, conn.Close)

	controller, mux := control.New(settings, st, conn), http.NewServeMux()
	api.Register(mux, st, controller)
	web.Register(mux, st, controller)
	server := &http.Server{Handler: api.Guard(mux), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	group, running := errgroup.WithContext(running)
	group.Go(func() error { return controller.Run(running) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.failed, s.wait = running.Done(), func() error {
		finish, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if server.Shutdown(finish) != nil {
			server.Close()
		}
		stop()
		return group.Wait()
	}
	return s, nil
}

// Failed is closed if the service stops by itself. Stop then says why.
func (s *Service) Failed() <-chan struct{} { return s.failed }

// Stop shuts everything down. Jobs that are running on nodes carry on.
func (s *Service) Stop() error {
	defer s.close()
	return s.wait()
}

func (s *Service) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

// check finds what is wrong with the settings before anything is started.
func (cfg Config) check() (control.Config, error) {
	settings := control.Config{Lease: cmp.Or(cfg.Lease, control.DefaultLease), Policy: health.Default}
	for _, addr := range []string{cfg.Listen, cmp.Or(cfg.NATSListen, DefaultNATSListen)} {
		if !api.IsLoopback(addr) {
			return settings, fmt.Errorf("refusing to listen on %q: whoever reaches it can run code on the GPU hosts, and there is no authentication; use a loopback address", addr)
		}
	}
	if settings.Lease < 100*time.Millisecond {
		return settings, errors.New("the lease must be at least 100ms")
	}
	for _, path := range cfg.SignatureFiles {
		file, err := yamlfile.Read(path)
		if err != nil {
			return settings, err
		}
		settings.Signatures = append(settings.Signatures, file)
	}
	if _, err := failure.Load(settings.Signatures...); err != nil {
		return settings, err
	}
	settings.Recipes = func() ([]yamlfile.File, error) { return Library(cfg.RecipesDir) }
	files, err := settings.Recipes()
	if err == nil {
		_, err = recipes.Load(files)
	}
	return settings, err
}

// Library returns the built-in recipe files, followed by those of dir if it is not empty.
func Library(dir string) ([]yamlfile.File, error) {
	files, err := recipes.ReadDir(configs.Recipes())
	if err != nil || dir == "" {
		return files, err
	}
	own, err := recipes.ReadDir(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("reading recipes from %s: %w", dir, err)
	}
	return append(files, own...), nil
}

// embed starts whichever of Postgres and NATS has no URL.
func (s *Service) embed(ctx context.Context, cfg *Config) error {
	if cfg.DatabaseURL != "" && cfg.NATSURL != "" {
		return nil
	}
	if err := os.MkdirAll(cfg.DataDir, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(cfg.DataDir, "orchestrator.lock"))
	if locked, err := lock.TryLock(); !locked {
		return cmp.Or(err, fmt.Errorf("another orchestrator is using %s", cfg.DataDir))
	}
	s.closers = append(s.closers, func() { lock.Close() })

	if cfg.NATSURL == "" {
		dir := filepath.Join(cfg.DataDir, "nats")
		n, err := embedded.StartNATS(dir, cmp.Or(cfg.NATSListen, DefaultNATSListen))
		if errors.Is(err, syscall.EADDRINUSE) && cfg.NATSListen == "" {
			slog.Warn("NATS's usual address is taken, so agents need --nats-url", "address", DefaultNATSListen)
			n, err = embedded.StartNATS(dir, "127.0.0.1:0")
		}
		if err != nil {
			return err
		}
		s.NATSURL, s.closers = n.URL(), append(s.closers, n.Stop)
	}
	if cfg.DatabaseURL == "" {
		pg, err := embedded.StartPostgres(ctx, filepath.Join(cfg.DataDir, "postgres"))
		if err != nil {
			return err
		}
		cfg.DatabaseURL, s.closers = pg.URL("postgres"), append(s.closers, pg.Stop)
	}
	return nil
}
