package services

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/testrig"
)

func TestProxyStreamsAndKeepsSessionsTogether(t *testing.T) {
	proxy := &Proxy{HashHeader: "x-session"}
	for i := range 3 {
		// The reply never ends, so a proxy that buffered it would never pass on its first line.
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, i)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}))
		defer upstream.Close()
		proxy.Upstreams = append(proxy.Upstreams, strings.TrimPrefix(upstream.URL, "http://"))
	}
	front := httptest.NewServer(proxy.Handler())
	defer front.Close()

	for session, wantUpstreams := range map[string]int{"": 3, "one": 1, "another": 1} {
		answered := map[string]bool{}
		for range 6 {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, front.URL, nil)
			testrig.Check(t, err)
			req.Header.Set("X-Session", session)
			resp, err := front.Client().Do(req)
			testrig.Check(t, err)
			line, err := bufio.NewReader(resp.Body).ReadString('\n')
			testrig.Check(t, err)
			resp.Body.Close()
			answered[line] = true
		}
		if len(answered) != wantUpstreams {
			t.Errorf("session %q reached %d upstreams, want %d", session, len(answered), wantUpstreams)
		}
	}
}

func TestProxyKeepsAStreamThatBeginsBeforeItsRequestEnds(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		_ = controller.EnableFullDuplex()
		_ = controller.Flush()
		_, _ = io.Copy(w, r.Body)
	}))
	defer upstream.Close()
	proxy := &Proxy{Upstreams: []string{upstream.Listener.Addr().String()}}
	front := httptest.NewServer(proxy.Handler())
	defer front.Close()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	body, sender := io.Pipe()
	context.AfterFunc(ctx, func() { sender.CloseWithError(ctx.Err()) })
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, front.URL, body)
	testrig.Check(t, err)
	resp, err := front.Client().Do(req)
	testrig.Check(t, err)
	defer resp.Body.Close()

	_, err = io.WriteString(sender, "a prompt")
	testrig.Check(t, err)
	sender.Close()
	echo, err := io.ReadAll(resp.Body)
	testrig.Check(t, err)
	if string(echo) != "a prompt" {
		t.Errorf("the upstream got %q, want the whole request", echo)
	}
}

func TestProxyAnswersEveryRequestForADeadUpstream(t *testing.T) {
	upstream := httptest.NewServer(http.NotFoundHandler())
	proxy := &Proxy{Upstreams: []string{upstream.Listener.Addr().String()}}
	front := httptest.NewServer(proxy.Handler())
	defer front.Close()
	upstream.Close()

	// These share a connection, and nothing reads their bodies.
	for range 20 {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, front.URL, strings.NewReader("a prompt"))
		testrig.Check(t, err)
		resp, err := front.Client().Do(req)
		testrig.Check(t, err)
		resp.Body.Close()
		if resp.StatusCode != http.StatusBadGateway {
			t.Fatalf("the status is %d, want 502", resp.StatusCode)
		}
	}
}
