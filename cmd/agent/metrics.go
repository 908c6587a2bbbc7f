package main

import (
	"context"
	"crypto/subtle"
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
		if token, err = access.ReadSecret(tokenFile); err != nil {
			return nil, err
		}
	}
	if token == "" && !access.IsLoopback(address) {
		return nil, cli.Usagef("refusing to serve metrics on %q without --metrics-token-file", address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics, mux := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "this needs the bearer token", http.StatusUnauthorized)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // it ends only by being closed
	slog.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return registry, nil
}
