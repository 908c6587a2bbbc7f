// Package peer is how the runners of a gang talk to each other: HTTP on the fabric, with the
// gang's secret. Nothing here involves an agent or the orchestrator, so a gang that has been
// released carries on while either is restarted.
package peer

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Port is where each runner listens, on its host's fabric address. No engine or service of a gang uses it.
const Port = 4717

// maxRequest is far more than the longest command line, which is the largest request.
const maxRequest = 4 << 20

// Nothing is the request or the reply of a call that needs none.
type Nothing struct{}

// A Call is one kind of request, with the types that it takes and returns.
type Call[Request, Reply any] string

// Address returns where the runner on a host listens.
func Address(host string) string { return net.JoinHostPort(host, strconv.Itoa(Port)) }

// client uses no proxy, and a new connection each time, so that every call tests the path anew.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Send makes the call to the runner on a host.
func (c Call[Request, Reply]) Send(ctx context.Context, host, secret string, request Request) (Reply, error) {
	var reply Reply
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+Address(host)+string(c),
		bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	req.Header.Set("Authorization", "Bearer "+secret)
	resp, err := client.Do(req)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 1000)) // the status is enough without it
		return reply, fmt.Errorf("%s: %s", resp.Status, strings.TrimSpace(string(reason)))
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("reading the reply: %w", err)
	}
	return reply, nil
}

// Handle has a mux answer the call.
func (c Call[Request, Reply]) Handle(mux *http.ServeMux, answer func(context.Context, Request) (Reply, error)) {
	mux.HandleFunc("POST "+string(c), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := answer(r.Context(), request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // the caller has gone
	})
}

// Listen answers the calls of those who know the secret, until the server is closed.
func Listen(host, secret string, calls http.Handler) (*http.Server, error) {
	listener, err := net.Listen("tcp", Address(host))
	if err != nil {
		return nil, err
	}
	guarded := func(w http.ResponseWriter, r *http.Request) {
		given := r.Header.Get("Authorization")
		if subtle.ConstantTimeCompare([]byte(given), []byte("Bearer "+secret)) != 1 {
			http.Error(w, "this runner belongs to another gang", http.StatusUnauthorized)
			return
		}
		calls.ServeHTTP(w, r)
	}
	server := &http.Server{Handler: http.HandlerFunc(guarded), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // peers report a runner that no longer answers
	return server, nil
}
