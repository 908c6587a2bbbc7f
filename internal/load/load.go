// Package load sends requests to a server and records what became of each. Run replays recorded agent conversations
// by the rules of InferenceX's AgentX benchmark, and RunFixed sends prompts of fixed length. Package measure makes
// the records into a result.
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
	// Point gives the number of lanes and any fixed lengths, and labels the result.
	Point job.Point
	// Model is the name that the server answers to, if it is not the point's.
	Model string
	URL   string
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

	// These are for RunFixed. With Chat, prompts go through the server's chat template.
	Fixed plan.FixedLoad
	Chat  bool
}

// WriteResult writes a run's journal.ResultFile.
func WriteResult[T any](dir string, result T) error {
	text, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, journal.ResultFile), append(text, '\n'), 0o644)
}
