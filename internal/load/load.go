// Package load sends requests to a server and records what became of each. Run replays recorded agent conversations
// by the rules of InferenceX's AgentX benchmark, RunFixed sends prompts of fixed length, and RunWorkload sends those
// of a user's file. Package measure makes the records into a result.
//
// One driver runs every phase against the clock, and a pacer tells it what is due. A replayer is the pacer of
// AgentX's conversations. A batch is that of all other loads: it has a feed of requests and a rule for their arrival.
package load

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/load/trace"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
)

// Config describes one run.
type Config struct {
	// Point gives the rule of arrival, the end, any fixed lengths and any limits, and labels the result.
	Point job.Point
	// Model is the name that the server answers to, if it is not the point's.
	Model string
	URL   string
	// APIKeyEnv names the environment variable that holds the bearer token for URL.
	APIKeyEnv string
	// EngineURL has /tokenize and the metrics, if URL does not.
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

	// These are for RunFixed and RunWorkload. With Chat, made-up prompts go through the server's chat template.
	Fixed plan.FixedLoad
	Chat  bool
	// StopAfter takes the place of the point's duration, which has only whole seconds.
	StopAfter time.Duration
	// MaxContext, if set, leaves out the recorded requests or traces of a workload that need more tokens.
	MaxContext int
	// Reused says that the server has run an earlier load, and so may have a workload's text in its cache.
	Reused bool
}

// WriteResult writes a run's journal.ResultFile.
func WriteResult[T any](dir string, result T) error {
	text, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, journal.ResultFile), append(text, '\n'), 0o644)
}
