package analysis

import (
	"fmt"

	"gpusweep/internal/job"
)

// A Figure is one number of a result's summary, with the ways in which tables, CSV and charts show it.
type Figure struct {
	// Name is its word in a sentence, Heading heads its column in a table, and Label names a chart's axis.
	Name, Heading, Label string
	HigherIsBetter       bool

	// column heads its column in CSV.
	column string
	read   func(*job.Summary) (value float64, known bool)
	format func(float64) string
}

// The figures.
var (
	Throughput = Figure{
		Name: "throughput", Heading: "TOK/S/GPU", Label: "Throughput (tokens/s per GPU)", HigherIsBetter: true,
		column: "throughput_per_gpu", format: scaled("%.0f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.ThroughputPerGPU, s.Requests > 0 },
	}
	outputThroughput = Figure{
		HigherIsBetter: true, column: "output_throughput_per_gpu", format: scaled("%.0f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.OutputPerGPU, s.Requests > 0 },
	}
	Interactivity = Figure{
		Name: "interactivity", Heading: "TOK/S/USER", Label: "Interactivity (tokens/s per user)", HigherIsBetter: true,
		column: "interactivity", format: scaled("%.1f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.Interactivity, s.Requests > 0 },
	}
	TTFT = Figure{
		Name: "TTFT", Heading: "TTFT", Label: "Median TTFT (s)", column: "ttft_seconds",
		format: scaled("%.0f ms", 1000),
		read:   func(s *job.Summary) (float64, bool) { return s.TTFT, s.Requests > 0 },
	}
	itl = Figure{
		Heading: "ITL", column: "itl_seconds", format: scaled("%.1f ms", 1000),
		read: func(s *job.Summary) (float64, bool) { return s.ITL, s.Requests > 0 },
	}
	cacheHits = Figure{
		Heading: "CACHE HITS", HigherIsBetter: true, column: "cache_hit_rate", format: scaled("%.1f%%", 100),
		read: func(s *job.Summary) (float64, bool) {
			if s.CacheHitRate == nil {
				return 0, false
			}
			return *s.CacheHitRate, true
		},
	}
	requests = Figure{
		Heading: "REQUESTS", column: "requests", format: scaled("%.0f", 1),
		read: func(s *job.Summary) (float64, bool) { return float64(s.Requests), s.Requests > 0 },
	}
	EvalScore = Figure{
		Name: "eval score", Heading: "EVAL", Label: "Eval score", HigherIsBetter: true,
		column: "eval_score", format: scaled("%.3f", 1),
		read: func(s *job.Summary) (float64, bool) {
			if s.Eval == nil {
				return 0, false
			}
			return s.Eval.Score, true
		},
	}
	Energy = Figure{
		Name: "energy", Heading: "J/TOKEN", Label: "Joules per output token",
		column: "joules_per_output_token", format: FormatAmount,
		read: func(s *job.Summary) (float64, bool) { return s.JoulesPerToken, s.JoulesPerToken > 0 },
	}
)

// Headline has the figures that every table of results shows.
var Headline = []Figure{Throughput, Interactivity, TTFT, itl, cacheHits, requests, EvalScore}

func scaled(format string, factor float64) func(float64) string {
	return func(value float64) string { return fmt.Sprintf(format, factor*value) }
}

// Of returns the figure of a summary, or 0 where there is none.
func (f Figure) Of(s *job.Summary) float64 {
	value, _ := f.read(s)
	return value
}

// Text formats the figure of a summary for a table. It is empty where there is none.
func (f Figure) Text(s job.Summary) string {
	value, known := f.read(&s)
	switch {
	case !known:
		return ""
	case f.column == EvalScore.column: // a score means nothing without its eval's name
		return s.Eval.Name + " " + f.format(value)
	}
	return f.format(value)
}

// FormatChange formats a change in percent, which may be absent.
func FormatChange(percent *float64) string {
	if percent == nil {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", *percent)
}
