package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gpusweep/internal/journal"
	"gpusweep/internal/load"
	"gpusweep/internal/load/trace"
	"gpusweep/internal/measure"
)

// venv makes an environment whose pip and aiperf are stand-ins.
func venv(dir string) error {
	self, err := os.Executable()
	bin := filepath.Join(dir, "bin")
	return errors.Join(err, os.MkdirAll(bin, 0o755), os.Symlink(self, filepath.Join(bin, "pip")),
		os.Symlink(self, filepath.Join(bin, "aiperf")))
}

// aiperf runs the built-in replay on generated traces, and reports it in AIPerf's form.
func aiperf(ctx context.Context, args []string) error {
	flags := newFlags("aiperf", strings.Fields(`scenario endpoint endpoint-type stats-interval
		random-seed failed-request-threshold
		trajectory-start-min-ratio trajectory-start-max-ratio trace-idle-gap-cap-seconds
		warmup-grace-period num-dataset-entries slice-duration
		server-metrics tokenizer public-dataset max-context-length`),
		strings.Fields(`streaming use-server-token-count no-gpu-telemetry tokenizer-trust-remote-code `+
			`unsafe-override apply-chat-template`))
	cfg := load.Config{StallTimeout: time.Minute}
	flags.StringVar(&cfg.URL, "url", "", "")
	flags.StringVar(&cfg.Model, "model", "", "")
	flags.StringVar(&cfg.Dir, "output-artifact-dir", "", "")
	flags.IntVar(&cfg.Point.Conc, "concurrency", 1, "")
	flags.IntVar(&cfg.Warmup, "warmup-requests-per-lane", 0, "")
	seconds := flags.Int("benchmark-duration", 0, "")
	err := flags.Parse(args)
	if err == nil {
		err = trace.Small.Write(cfg.Dir)
	}
	if err == nil {
		cfg.Corpus = trace.Open(ctx, cfg.Dir, 0)
		cfg.Duration = time.Duration(*seconds) * time.Second
		_, err = load.Run(ctx, cfg)
	}
	if err != nil {
		return err
	}
	return errors.Join(convertRequests(cfg.Dir),
		writeFile(filepath.Join(cfg.Dir, measure.AIPerfSummary),
			[]byte(`{"metadata": {"submission_valid": false, "submission_invalid_reasons": ["simulated"]}}`)))
}

func convertRequests(dir string) error {
	native, err := os.ReadFile(filepath.Join(dir, journal.RequestsFile))
	if err != nil {
		return err
	}
	var converted bytes.Buffer
	for line := range bytes.Lines(native) {
		var r measure.Record
		if err := json.Unmarshal(line, &r); err != nil {
			return err
		}
		if err := json.NewEncoder(&converted).Encode(asAIPerf(r)); err != nil {
			return err
		}
	}
	return writeFile(filepath.Join(dir, measure.AIPerfRequests), converted.Bytes())
}

func asAIPerf(r measure.Record) measure.AIPerfRecord {
	out := measure.AIPerfRecord{Error: r.Error}
	out.Metadata.Start = r.Start.UnixNano()
	out.Metadata.End = r.End.UnixNano()
	if r.Warmup {
		out.Metadata.Phase = "warmup"
	}
	if r.Error != nil {
		return out
	}
	m := &out.Metrics
	m.TTFT.Value = 1000 * r.TTFT
	m.E2EL.Value = 1000 * r.E2EL
	m.In = &measure.AIPerfValue{Value: float64(r.InputTokens)}
	m.Out = &measure.AIPerfValue{Value: float64(r.OutputTokens)}
	m.OutMismatch = &measure.AIPerfValue{Value: 100 * (m.Out.Value/float64(r.RequestedOutput) - 1)}
	return out
}
