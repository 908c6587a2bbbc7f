// Package replay drives a chat server with recorded agent conversations,
// following the rules of InferenceX's AgentX benchmark, or with prompts of
// fixed length.
package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/replay/trace"
	"gpusweep/internal/results"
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

	Corpus  *trace.Corpus
	Dataset results.Dataset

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
	// The corpus is being read meanwhile.
	c, err := newClient(ctx, cfg)
	if _, corpusErr := cfg.Corpus.First(cfg.Point.Conc); corpusErr != nil || err != nil {
		if err == nil {
			_, _ = c.close() // nothing was sent
		}
		return nil, cmp.Or(corpusErr, err)
	}
	corpus := func(n int) []*trace.Trace {
		traces, _ := cfg.Corpus.First(n) // a bad trace further on fails the run before it measures
		return traces
	}
	d := &driver{client: c, schedule: newSchedule(corpus, cfg.Point.Conc, uuid.NewString()), tally: tally{keep: c.log.add, lanes: cfg.Point.Conc}}
	series, runErr := d.run(ctx)
	records, logErr := c.close()
	runErr = errors.Join(runErr, logErr)
	cfg.Dataset.Entries = len(corpus(0))

	a := results.New(cfg.Point, records, series)
	a.Dataset, a.Warnings = cfg.Dataset, d.warnings(c.calibrated, runErr)
	a.SetPoolTokens(cfg.PoolTokens)
	a.Run = &results.RunInfo{
		Driver: job.DriverNative, Duration: results.Number(cfg.Duration.Seconds()), Warmup: cfg.Warmup, Calibrated: c.calibrated,
		ContextOverflows: d.overflows, AcceptanceLength: results.AcceptanceLength(series),
	}
	a.CheckAcceptance(cfg.Acceptance)
	return a, errors.Join(runErr, WriteResult(cfg.Dir, a))
}

// WriteResult writes a run's journal.ResultFile.
func WriteResult[T any](dir string, result T) error {
	text, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, journal.ResultFile), append(text, '\n'), 0o644)
}
