package main

import (
	"context"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gpusweep/internal/access"
	"gpusweep/internal/cli"
)

// serveMetrics serves a new registry until ctx ends.
func serveMetrics(ctx context.Context, address, tokenFile string) (_ prometheus.Registerer, err error) {
	var token string
	if tokenFile != "" {
		token, err = access.ReadSecret(tokenFile)
		if err != nil {
			return nil, err
		}
	}
	if token == "" && !access.IsLoopback(address) {
		return nil, cli.Usagef("refusing to serve metrics on %q without --metrics-token-file", address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serving metrics: %w", err)
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", requireToken(token, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // it ends only by being closed
	slog.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return registry, nil
}

// requireToken refuses requests without a bearer token, unless that is "".
func requireToken(token string, next http.Handler) http.Handler {
	if token == "" {
		return next
	}
	want := []byte("Bearer " + token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			http.Error(w, "this needs the bearer token", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
