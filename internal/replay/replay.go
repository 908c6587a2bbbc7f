// Package replay drives a chat server with recorded agent conversations,
// following the rules of InferenceX's AgentX benchmark, or with prompts of
// fixed length.
package replay

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
	"gpusweep/internal/trace"
)

// The files that a run writes.
const (
	ResultFile   = "result.json"
	RequestsFile = "requests.jsonl"
)

// Config describes one run.
type Config struct {
	// Point gives the number of lanes, and labels the result.
	Point job.Point
	// Model is the name that the server answers to, if it is not the point's.
	Model string
	// Acceptance is the synthetic acceptance length that the server should show.
	Acceptance float64
	URL        string
	// EngineURL serves /tokenize and /metrics, if URL does not.
	EngineURL string
	// SessionHeader also carries each conversation's id, for a router.
	SessionHeader string

	Corpus  []*trace.Trace
	Dataset results.Dataset
	// MaxContext, when set, leaves out traces that need more.
	MaxContext int

	Duration time.Duration
	Warmup   int // requests per lane
	// StallTimeout is how long requests may be in flight with no sign of life.
	StallTimeout time.Duration

	// Dir receives the run's files.
	Dir string
	// PoolTokens is the server's KV capacity, if known.
	PoolTokens int64
	// Progress, if set, is called about once a second.
	Progress func(job.Progress)
}

// Run replays the corpus and writes its files. If the run fails after
// requests were sent, the files are still written, with the cause as a warning.
func Run(ctx context.Context, cfg Config) (*results.Aggregate, error) {
	corpus := slices.DeleteFunc(slices.Clone(cfg.Corpus), func(t *trace.Trace) bool {
		return cfg.MaxContext > 0 && t.PeakContext > cfg.MaxContext
	})
	if len(corpus) == 0 {
		return nil, fmt.Errorf("none of the %d traces fits a context of %d tokens", len(cfg.Corpus), cfg.MaxContext)
	}
	cfg.Dataset.Entries = len(corpus)

	c, err := newClient(ctx, cfg)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(cfg.Dir, RequestsFile))
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriter(log)
	d := &driver{client: c, schedule: newSchedule(corpus, cfg.Point.Conc, uuid.NewString()), tally: tally{log: json.NewEncoder(buffered), lanes: cfg.Point.Conc}}
	series, runErr := d.run(ctx)

	a := results.New(cfg.Point, d.records, series)
	a.Dataset, a.Warnings = cfg.Dataset, d.warnings(c.calibrated, runErr)
	a.SetPoolTokens(cfg.PoolTokens)
	a.Run = &results.RunInfo{
		Driver: "native", Duration: results.Number(cfg.Duration.Seconds()), Warmup: cfg.Warmup, Calibrated: c.calibrated,
		ContextOverflows: d.overflows, AcceptanceLength: results.AcceptanceLength(series),
	}
	if got := float64(a.Run.AcceptanceLength); got > 0 && cfg.Acceptance > 0 && math.Abs(got/cfg.Acceptance-1) > acceptanceSlack {
		a.Warnings = append(a.Warnings, fmt.Sprintf("the server accepted %.2f tokens a step, not the %.2f that it was told to", got, cfg.Acceptance))
	}
	return a, errors.Join(runErr, buffered.Flush(), log.Close(), WriteResult(cfg.Dir, a))
}

// acceptanceSlack allows for the steps that a reply's end cuts short.
const acceptanceSlack = 0.05

// WriteResult writes a run's ResultFile.
func WriteResult[T any](dir string, result T) error {
	text, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ResultFile), append(text, '\n'), 0o644)
}
