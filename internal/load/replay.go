// Package load drives a chat server with recorded agent conversations,
// following the rules of InferenceX's AgentX benchmark, or with prompts of
// fixed length.
package load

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
	"gpusweep/internal/load/trace"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
)

// Config describes one run.
type Config struct {
	// Point gives the number of lanes and any fixed lengths, and labels the result.
	Point job.Point
	// Model is the name that the server answers to, if it is not the point's.
	Model string
	URL   string
	// EngineURL serves /tokenize and the metrics, if URL does not.
	EngineURL string
	// MetricsURLs, if set, are the whole URLs of every worker's metrics.
	MetricsURLs []string
	// Telemetry describes the engine. Without it, the known ones are tried.
	Telemetry *plan.Telemetry
	// Acceptance is the synthetic acceptance length that the server should show.
	Acceptance float64
	// StallTimeout is how long requests may be in flight with no sign of life.
	StallTimeout time.Duration

	// Dir receives the run's files.
	Dir string
	// Progress, if set, is called about once a second.
	Progress func(job.Progress)

	// These are for Run.
	Corpus   *trace.Corpus
	Dataset  measure.Dataset
	Duration time.Duration
	Warmup   int // requests per lane
	// Grace is how long after the duration a response may finish and still count. It is 30 s by default.
	Grace time.Duration
	// SessionHeader also carries each conversation's id, for a router.
	SessionHeader string
	// PoolTokens is the server's KV capacity, if known.
	PoolTokens int64

	// These are for RunFixed. With Chat, prompts go through the server's chat template.
	Fixed plan.FixedLoad
	Chat  bool
}

// Run replays the corpus and writes its files. If the run fails after
// requests were sent, the files are still written, with the cause as a warning.
func Run(ctx context.Context, cfg Config) (*measure.Aggregate, error) {
	cfg.Grace = cmp.Or(cfg.Grace, defaultGrace)
	// The corpus is being read while the client calibrates. An error in it is the one to report.
	c, err := newClient(ctx, cfg, true)
	_, corpusErr := cfg.Corpus.First(cfg.Point.Conc)
	if err != nil {
		return nil, cmp.Or(corpusErr, err)
	}
	if corpusErr != nil {
		return nil, errors.Join(corpusErr, c.close())
	}

	corpus := func(n int) []*trace.Trace {
		traces, _ := cfg.Corpus.First(n) // a bad trace further on fails the run before it measures
		return traces
	}
	lanes := cfg.Point.Conc
	d := &driver{client: c, schedule: newSchedule(corpus, lanes, uuid.NewString()), tally: tally{lanes: lanes}}
	runErr := d.run(ctx)
	if err := c.close(); err != nil {
		return nil, errors.Join(runErr, err)
	}
	records, err := c.log.read()
	if err != nil {
		return nil, errors.Join(runErr, err)
	}

	a := d.aggregate(records)
	a.Dataset.Entries = len(corpus(0))
	failure := cmp.Or(runErr, measure.Check(a))
	if failure != nil {
		a.Warn("the run failed: %v", failure)
	}
	return a, errors.Join(failure, WriteResult(cfg.Dir, a))
}

func (d *driver) aggregate(records []measure.Record) *measure.Aggregate {
	a := measure.New(d.Point, measure.Observed{Records: records, CutOff: d.tally.cutOff, Server: d.server})
	a.Dataset = d.Dataset
	a.SetPoolTokens(d.PoolTokens)
	d.describe(&a.Notes, d.server, d.bottleneck)
	d.tally.warn(&a.Notes)
	a.Run.Duration = measure.Number(d.Duration.Seconds())
	a.Run.Warmup = d.Warmup
	a.Run.ContextOverflows = d.tally.overflows
	return a
}

// WriteResult writes a run's journal.ResultFile.
func WriteResult[T any](dir string, result T) error {
	text, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, journal.ResultFile), append(text, '\n'), 0o644)
}
