// Package vllm is a stand-in for `vllm serve`. It checks its flags, speaks the
// same HTTP, and has a real prefix cache behind an invented cost model.
package vllm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// Options is what a real vLLM would get from its host.
type Options struct {
	Log   io.Writer
	Fault Fault
	AMD   bool
	// Scale makes each cached token take the memory of this many, so that
	// small traces put a realistic load on the cache. 0 means 1.
	Scale int
	// Listening, if set, is told the address once requests are served.
	Listening func(addr string)
	// AnyModel answers to every model name, and Wrap, if set, stands between the clients and
	// vLLM's routes. They are for the stand-ins of other engines.
	AnyModel bool
	Wrap     func(http.Handler) http.Handler
}

type server struct {
	Options
	*engine
	requests atomic.Int64
	alive    context.Context
	die      context.CancelCauseFunc
	crashed  sync.Once
}

// Serve runs with the arguments that follow `vllm serve`, until ctx ends or
// the engine dies.
func Serve(ctx context.Context, args []string, o Options) error {
	c, err := configure(args)
	if err != nil {
		return err
	}
	s := &server{Options: o}
	if o.Fault.OffloadOnly && !c.offloads() {
		s.Fault = Fault{}
	}
	s.logf("APIServer", "INFO", "This is simfleet's stand-in for vLLM. Every figure is simulated.")
	if err := s.load(ctx, c); err != nil {
		return err
	}
	if s.Fault.Kind == NeverReady {
		<-ctx.Done()
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.addr)
	if err != nil {
		return fmt.Errorf("OSError: [Errno 98] Address already in use: %w", err)
	}
	s.alive, s.die = context.WithCancelCause(ctx)
	defer s.die(nil)
	go s.run(s.alive)
	handler := s.routes()
	if o.Wrap != nil {
		handler = o.Wrap(handler)
	}
	web := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Second}
	go func() { s.die(web.Serve(listener)) }()
	s.logf("APIServer", "INFO", "Application startup complete.")
	if o.Listening != nil {
		o.Listening(listener.Addr().String())
	}

	<-s.alive.Done()
	s.logf("APIServer", "INFO", "Shutting down")
	lastWords, cancel := context.WithTimeout(context.WithoutCancel(ctx), 200*time.Millisecond)
	defer cancel()
	_ = web.Shutdown(lastWords) // lets open streams report the death
	if ctx.Err() != nil {
		return web.Close()
	}
	return errors.Join(context.Cause(s.alive), web.Close())
}

func (s *server) load(ctx context.Context, c *config) error {
	s.logf("EngineCore", "INFO", "Loading %s on %d GPUs", c.model, c.tp*c.pp*c.dp)
	for _, addr := range c.lmcache {
		size, err := poolSize(ctx, addr)
		if err != nil {
			return fmt.Errorf("ConnectionError: cannot reach the LMCache server at %s: %w", addr, err)
		}
		c.offloadBytes += size
	}
	gpu, host, err := c.capacity()
	if err != nil {
		return err
	}
	scale := max(s.Scale, 1)
	s.engine = &engine{
		config: c, scale: scale, slowdown: 1, metrics: newMetrics(c.servedName), work: make(chan struct{}, 1),
		gpu: newBlockCache(gpu / scale / c.blockSize), host: newBlockCache(host / scale / c.blockSize),
	}
	c.maxLen = min(c.maxLen, s.gpu.capacity*c.blockSize)
	if s.Fault.Kind == Slow {
		s.slowdown = 2
	}
	s.logf("EngineCore", "INFO", "GPU KV cache size: %s tokens", humanize.Comma(int64(gpu/scale)))
	return nil
}

// poolSize asks a stand-in LMCache server how many bytes it holds.
func poolSize(ctx context.Context, addr string) (size float64, err error) {
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err = conn.SetDeadline(time.Now().Add(10 * time.Second)); err == nil {
		_, err = fmt.Fscan(conn, &size)
	}
	return size, err
}

func (s *server) logf(process, level, format string, args ...any) {
	fmt.Fprintf(s.Log, "(%s pid=%d) %s %s [simfleet] %s\n",
		process, os.Getpid(), level, time.Now().Format("01-02 15:04:05"), fmt.Sprintf(format, args...))
}
