package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/measure"
)

// fixedClient stands in for InferenceX's fixed-length client. A real run would take minutes, so it
// makes one short request to check the address and the model's name, and makes up the figures.
func fixedClient(ctx context.Context, args []string) error {
	var numbers [4]float64
	for i, name := range []string{"--num-prompts", "--max-concurrency", "--random-input-len", "--random-output-len"} {
		var err error
		numbers[i], err = strconv.ParseFloat(option(args, name), 64)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	prompts, concurrency := numbers[0], numbers[1]
	input, output := prompts*numbers[2], prompts*numbers[3]

	start := time.Now()
	if err := complete(ctx, option(args, "--base-url"), option(args, "--model")); err != nil {
		return err
	}
	// The figures agree with each other. The start and the end are the real ones, which the GPUs' samples cover.
	const ttft, tpot = 200, 10 // in milliseconds
	e2el := ttft + tpot*(numbers[3]-1)
	seconds := prompts / concurrency * e2el / 1000
	result := map[string]float64{
		"benchmark_start_time_unix": float64(start.UnixMicro()) / 1e6,
		"benchmark_end_time_unix":   float64(time.Now().UnixMicro()) / 1e6,
		"duration":                  seconds,
		"num_prompts":               prompts,
		"completed":                 prompts,
		"max_concurrency":           concurrency,
		"total_input_tokens":        input,
		"total_output_tokens":       output,
		"total_token_throughput":    (input + output) / seconds,
		"output_throughput":         output / seconds,
	}
	for metric, milliseconds := range map[string]float64{"ttft": ttft, "tpot": tpot, "itl": tpot, "e2el": e2el} {
		for _, statistic := range []string{"mean", "median", "p90", "p99"} {
			result[statistic+"_"+metric+"_ms"] = milliseconds
		}
	}
	return writeJSON(filepath.Join(option(args, "--result-dir"), option(args, "--result-filename")), result)
}

func complete(ctx context.Context, url, model string) error {
	body := fmt.Sprintf(`{"model": %q, "prompt": "Hello", "max_tokens": 8}`, model)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/completions", strings.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s: %s", resp.Status, answer)
	}
	return err
}

// aiperf stands in for AIPerf as fixedClient does for the other client. It leaves the
// artifacts that InferenceX's own aggregation and validation go on to read.
func aiperf(ctx context.Context, args []string) error {
	if err := complete(ctx, option(args, "--url"), option(args, "--model")); err != nil {
		return err
	}
	const requests, measured = 10, 200 * time.Millisecond
	start := time.Now()
	var records strings.Builder
	for i := range requests {
		from := start.Add(measured * time.Duration(i) / requests)
		fmt.Fprintf(&records, aiperfRecord, from.UnixNano(), from.Add(measured/requests).UnixNano())
	}
	time.Sleep(measured) // so that the script's GPU monitor covers the phase

	const layout = "2006-01-02T15:04:05.000000"
	metrics := "{}"
	if prefix := os.Getenv("AIPERF_REQUIRED_SERVER_METRIC_PREFIX"); prefix != "" {
		metrics = fmt.Sprintf(`{%q: {"series": []}}`, prefix+"simulated")
	}
	dir := option(args, "--output-artifact-dir")
	err := os.MkdirAll(dir, 0o755)
	for name, content := range map[string]string{
		measure.AIPerfRequests: records.String(),
		measure.AIPerfSummary: fmt.Sprintf(aiperfSummary,
			start.Format(layout), start.Add(measured).Format(layout), requests),
		"server_metrics_export.json": `{"metrics": ` + metrics + `}`,
		"server_metrics_export.csv":  "metric\n",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return err
}

const (
	aiperfRecord = `{"metadata": {"benchmark_phase": "profiling", "request_start_ns": %d, "request_end_ns": %d}, ` +
		`"metrics": {"time_to_first_token": {"value": 10}, "request_latency": {"value": 20}, ` +
		`"inter_token_latency": {"value": 1}, "full_response_inter_token_latency": {"value": 1}, ` +
		`"input_sequence_length": {"value": 1000}, "output_sequence_length": {"value": 11}}}` + "\n"
	aiperfSummary = `{"start_time": %q, "end_time": %q, "request_count": {"avg": %d}, ` +
		`"metadata": {"submission_valid": false, "submission_invalid_reasons": ["simulated"]}}`
)

func writeJSON(path string, fields map[string]float64) error {
	data, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
