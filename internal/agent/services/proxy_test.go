package services

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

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
	front := httptest.NewServer(proxy.handler())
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
