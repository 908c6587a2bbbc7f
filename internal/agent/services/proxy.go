package services

import (
	"context"
	"errors"
	"hash/crc32"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxIdleConnections is above the highest concurrency that is benchmarked, so that no connection is made twice.
	maxIdleConnections = 1 << 15
	// idleTimeout is shorter than that of any frontend, so that the proxy is the one to close a connection.
	idleTimeout = 3 * time.Second
	// bufferSize is small because a stream holds its buffer throughout, and each event is a few tokens.
	bufferSize = 4 << 10
)

// A Proxy spreads requests over a gang's frontends, and passes on each piece of a reply as it comes.
type Proxy struct {
	// Upstreams are each ADDRESS:PORT.
	Upstreams []string
	// HashHeader keeps the requests with one value of this header on one upstream. Others take turns.
	HashHeader string

	turn atomic.Uint64
}

// Serve runs until ctx ends.
func (p *Proxy) Serve(ctx context.Context, address string) error {
	if len(p.Upstreams) == 0 {
		return errors.New("the proxy has no upstream")
	}
	server := &http.Server{Addr: address, Handler: p.Handler(), ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	slog.Info("proxying", "address", address, "upstreams", p.Upstreams)
	err := server.ListenAndServe()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Handler passes each request to one of the upstreams.
func (p *Proxy) Handler() http.Handler {
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = p.choose(r.In)
		},
		Transport: &http.Transport{
			MaxIdleConnsPerHost: maxIdleConnections,
			IdleConnTimeout:     idleTimeout,
			DisableCompression:  true,
		},
		FlushInterval: -1,
		BufferPool:    new(bufferPool),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// By default the server closes a request's body when the reply begins. If the transport has
		// yet to see the end of that body, it drops the upstream connection, and the stream breaks.
		if err := http.NewResponseController(w).EnableFullDuplex(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		// The connection can take another request only once this body is used up.
		defer r.Body.Close()
		proxy.ServeHTTP(w, r)
	})
}

func (p *Proxy) choose(r *http.Request) string {
	count := uint64(len(p.Upstreams))
	if session := r.Header.Get(p.HashHeader); session != "" {
		return p.Upstreams[uint64(crc32.ChecksumIEEE([]byte(session)))%count]
	}
	return p.Upstreams[p.turn.Add(1)%count]
}

type bufferPool struct{ free sync.Pool }

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.free.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.free.Put((*[bufferSize]byte)(buffer)) }
