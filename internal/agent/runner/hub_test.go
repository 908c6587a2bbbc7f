package runner

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/agent/staging"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

// The causes are in the words of hf 1.32.
func TestWarningOfADownloadThatExitedWithZero(t *testing.T) {
	for cause, want := range map[string]string{
		"Client error '401 Unauthorized' for url 'http://hub/api'":        "denied access to org/m (status 401)",
		"403 Client Error.\n\nCannot access gated repo for url":           "denied access to org/m (status 403)",
		"404 Client Error. (Request ID: Root=1)\n\nRepository Not Found":  "has no repository org/m (status 404)",
		"Client error '429 Too Many Requests' for url 'http://hub/404'":   "could not be reached",
		"Server error '503 Service Unavailable' for url 'http://hub/api'": "could not be reached",
		"[Errno 111] Connection refused":                                  "could not be reached",
	} {
		var stderr lastOutput
		fmt.Fprint(&stderr, strings.Repeat("progress\r", 20000))
		fmt.Fprint(&stderr, "Returning existing local_dir `/m` as remote repo cannot be accessed")
		fmt.Fprintf(&stderr, " in `snapshot_download` (%s).\n", cause)
		testrig.WantError(t, hiddenFailure("org/m", stderr), want)
	}
	testrig.Check(t, hiddenFailure("org/m", []byte("Fetching 404 files (404 Client Error)")))
}

func TestDownloadSize(t *testing.T) {
	for output, want := range map[string]uint64{
		"[dry-run] Will download 11 files (out of 11) totalling 5.6G.": 5_600_000_000,
		"[dry-run] Will download 0 files (out of 3) totalling 12.0.":   12,
		"hf: error: unrecognized arguments: --dry-run":                 0,
	} {
		if got, known := downloadSize([]byte(output)); got != want || known != (want > 0) {
			t.Errorf("%s: got %d, %v", output, got, known)
		}
	}
}

func TestModelThatHasGoneIsDownloadedAgain(t *testing.T) {
	for model, want := range map[string]int{"org/gone": 1, "org/here": 0, "/a/path": 0, "tiny.gguf": 0} {
		r := newTestRun(t, plan.Plan{Point: job.Point{Model: model}})
		writeTestFile(t, filepath.Join(r.site.ModelsDir, "here", "model.safetensors"), "")
		if got := r.downloads(); len(got) != want {
			t.Errorf("%s: the downloads are %+v", model, got)
		}
	}
}

func TestRealHFAgainstAHubThatRefuses(t *testing.T) {
	testrig.Tool(t, "hf", "micromamba create -p DIR -c conda-forge huggingface_hub")
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_TOKEN", "")
	t.Setenv("HF_HUB_DISABLE_TELEMETRY", "1")
	t.Setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")
	for _, tc := range []struct {
		status     int
		code, want string
	}{
		{http.StatusUnauthorized, "", "denied access"},
		{http.StatusNotFound, "RepoNotFound", "has no repository"},
		{http.StatusServiceUnavailable, "", "could not be reached"},
	} {
		hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Error-Code", tc.code)
			w.WriteHeader(tc.status)
		}))
		t.Cleanup(hub.Close)
		t.Setenv("HF_ENDPOINT", hub.URL)
		r := newTestRun(t, plan.Plan{Point: job.Point{Model: "org/m"}})
		testrig.WantError(t, r.download(t.Context()), tc.want)
		if staging.HasModel(r.site.Model("org/m")) {
			t.Errorf("after a %d, the model counts as staged", tc.status)
		}
	}
}
