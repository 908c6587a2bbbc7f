// Package engines has stand-ins for TensorRT-LLM and ATOM, and for the workers and frontends of a gang. Each
// speaks its own dialect of HTTP, in front of the cache and the invented cost model of vLLM's stand-in.
package engines

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"gpusweep/internal/sim/vllm"
)

// A launch is what an engine's flags mean to the cost model. A zero size is vLLM's default.
type launch struct {
	model, servedName, host string
	port, tp                int
	maxLen, maxSeqs         int
	prefixCaching           bool
	offloadBytes            float64

	draftTokens int
	acceptance  float64 // synthetic, or 0
}

// serve runs vLLM's stand-in with the flags that come nearest to a launch.
func (l launch) serve(ctx context.Context, options vllm.Options) error {
	args := []string{
		l.model, "--served-model-name", l.servedName, "--host", l.host, "--port", strconv.Itoa(l.port),
		"--tensor-parallel-size", strconv.Itoa(l.tp), "--kv-cache-dtype", "fp8",
	}
	if l.maxLen > 0 {
		args = append(args, "--max-model-len", strconv.Itoa(l.maxLen))
	}
	if l.maxSeqs > 0 {
		args = append(args, "--max-num-seqs", strconv.Itoa(l.maxSeqs))
	}
	if !l.prefixCaching {
		args = append(args, "--no-enable-prefix-caching")
	}
	if l.offloadBytes > 0 {
		args = append(args, "--kv-offloading-size", fmt.Sprint(l.offloadBytes/(1<<30)))
	}
	if l.draftTokens > 0 {
		config := fmt.Sprintf(`"method": "mtp", "num_speculative_tokens": %d`, l.draftTokens)
		if l.acceptance > 0 {
			config += fmt.Sprintf(`, "rejection_sample_method": "synthetic", "synthetic_acceptance_length": %g`,
				l.acceptance)
		}
		args = append(args, "--speculative-config", "{"+config+"}")
	}
	return vllm.Serve(ctx, args, options)
}

// newFlags returns a flag set that accepts some flags without reading them.
func newFlags(name, ignoredValues, ignoredSwitches string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.Usage = func() {}
	for option := range strings.FieldsSeq(ignoredValues) {
		flags.String(option, "", "")
	}
	for option := range strings.FieldsSeq(ignoredSwitches) {
		flags.Bool(option, false, "")
	}
	return flags
}

// commonRoutes passes on what every engine serves. Neither of these has vLLM's /tokenize.
func commonRoutes(inner http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/health", inner)
	mux.Handle("/v1/", inner)
	return mux
}

// A reading is the metrics of vLLM's stand-in, by their names without "vllm:", each summed over its labels.
type reading map[string]float64

func read(ctx context.Context, inner http.Handler) reading {
	response := httptest.NewRecorder()
	inner.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil))
	values := reading{}
	for line := range strings.Lines(response.Body.String()) {
		series, isMetric := strings.CutPrefix(line, "vllm:")
		name, rest, _ := strings.Cut(series, "{")
		_, number, _ := strings.Cut(rest, "} ")
		value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if isMetric && err == nil {
			values[name] += value
		}
	}
	return values
}

// metricsHandler serves the stand-in's metrics under another engine's names.
func metricsHandler(inner http.Handler, translate func(reading) map[string]float64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var text bytes.Buffer
		for name, value := range translate(read(r.Context(), inner)) {
			kind := "gauge"
			if strings.HasSuffix(name, "_total") {
				kind = "counter"
			}
			fmt.Fprintf(&text, "# TYPE %s %s\n%[1]s %[3]g\n", name, kind, value)
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = text.WriteTo(w) // the client has gone
	}
}

func validJSON(flag, text string) error {
	if text != "" && !json.Valid([]byte(text)) {
		return fmt.Errorf("error: argument %s: invalid value: %q", flag, text)
	}
	return nil
}
