package runner

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"gpusweep/internal/plan"
)

func TestEngineVersion(t *testing.T) {
	for _, tc := range []struct {
		served string
		engine *plan.Telemetry
		want   string
	}{
		{"/version", nil, "1.2"},
		{"/server_info", nil, "1.2"},
		{"/get_server_info", &plan.SGLangTelemetry, "1.2"},
		{"/about", &plan.Telemetry{VersionPaths: []string{"/about"}}, "1.2"},
		{"/about", nil, ""},
	} {
		mux := http.NewServeMux()
		mux.HandleFunc(tc.served, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"version": "1.2"}`) })
		server := httptest.NewServer(mux)
		if got := engineVersion(t.Context(), server.URL, tc.engine); got != tc.want {
			t.Errorf("a server with %s gave %q, want %q", tc.served, got, tc.want)
		}
		server.Close()
	}
}
