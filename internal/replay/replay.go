// Package replay drives a chat server with recorded agent conversations,
// following the rules of InferenceX's AgentX benchmark.
package replay

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	// Point gives the served model's name and the number of lanes, and labels the result.
	Point job.Point
	URL   string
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
	cfg.URL = strings.TrimSuffix(strings.TrimSuffix(cfg.URL, "/"), "/v1")
	cfg.EngineURL = cmp.Or(cfg.EngineURL, cfg.URL)
	corpus := slices.DeleteFunc(slices.Clone(cfg.Corpus), func(t *trace.Trace) bool {
		return cfg.MaxContext > 0 && t.PeakContext > cfg.MaxContext
	})
	if len(corpus) == 0 {
		return nil, fmt.Errorf("none of the %d traces fits a context of %d tokens", len(cfg.Corpus), cfg.MaxContext)
	}
	cfg.Dataset.Entries = len(corpus)

	c := &client{Config: cfg, http: newHTTPClient()}
	var err error
	c.vocabulary, err = calibrate(ctx, tokenizer{c.http, cfg.EngineURL, cfg.Point.Model})
	calibrated := err == nil
	if errors.Is(err, errNoTokenizer) {
		c.vocabulary = guessedVocabulary()
	} else if err != nil {
		return nil, fmt.Errorf("calibrating prompts: %w", err)
	}

	if err := os.MkdirAll(cfg.Dir, 0o755); err != nil {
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
	a.Dataset, a.Warnings = cfg.Dataset, d.warnings(calibrated, runErr)
	a.SetPoolTokens(cfg.PoolTokens)
	a.Run = &results.RunInfo{
		Driver: "native", Duration: results.Number(cfg.Duration.Seconds()), Warmup: cfg.Warmup, Calibrated: calibrated,
		ContextOverflows: d.overflows, AcceptanceLength: results.AcceptanceLength(series),
	}
	text, err := json.MarshalIndent(a, "", "  ")
	return a, errors.Join(runErr, err, buffered.Flush(), log.Close(), os.WriteFile(filepath.Join(cfg.Dir, ResultFile), append(text, '\n'), 0o644))
}
