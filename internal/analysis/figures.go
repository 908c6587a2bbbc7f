package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// A Figure is one number of a result's summary, with the ways in which tables, CSV and charts show it.
type Figure struct {
	// Name is its word in a sentence, Heading heads its column in a table, and Label names a chart's axis.
	Name, Heading, Label string
	// Key heads its column in CSV, and names it in a comparison's JSON.
	Key            string
	HigherIsBetter bool

	// perGPU says that it is divided by the point's GPUs, where their number is known.
	perGPU bool
	read   func(*job.Summary) (value float64, known bool)
	format func(float64) string
}

// The figures.
var (
	Throughput = Figure{
		Name: "throughput", Heading: "IN+OUT TOK/S/GPU", Label: "Input and output tokens/s per GPU",
		Key: "throughput_per_gpu", HigherIsBetter: true, perGPU: true, format: scaled("%.0f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.ThroughputPerGPU, s.Requests > 0 },
	}
	OutputThroughput = Figure{
		Name: "output", Heading: "OUT TOK/S/GPU", Label: "Output tokens/s per GPU",
		Key: "output_throughput_per_gpu", HigherIsBetter: true, perGPU: true, format: scaled("%.0f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.OutputPerGPU, s.Requests > 0 },
	}
	Interactivity = Figure{
		Name: "interactivity", Heading: "P50 TOK/S/USER", Label: "Interactivity (median output tokens/s per user)",
		Key: "interactivity", HigherIsBetter: true, format: scaled("%.1f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.Interactivity, s.Requests > 0 },
	}
	TTFT = Figure{
		Name: "TTFT", Heading: "P50 TTFT", Label: "Median TTFT (s)", Key: "ttft_seconds",
		format: scaled("%.0f ms", 1000),
		read:   func(s *job.Summary) (float64, bool) { return s.TTFT, s.Requests > 0 },
	}
	itl = Figure{
		Heading: "P50 ITL", Key: "itl_seconds", format: scaled("%.1f ms", 1000),
		read: func(s *job.Summary) (float64, bool) { return s.ITL, s.Requests > 0 },
	}
	RequestRate = Figure{
		Name: "rate", Heading: "REQ/S REACHED", Label: "Requests completed each second",
		Key: "request_rate", HigherIsBetter: true, format: scaled("%.2f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.RequestRate, s.RequestRate > 0 },
	}
	InFlight = Figure{
		Name: "in-flight", Heading: "MEAN IN FLIGHT", Label: "Mean requests in flight",
		Key: "mean_in_flight", format: scaled("%.1f", 1),
		read: func(s *job.Summary) (float64, bool) { return s.InFlight, s.InFlight > 0 },
	}
	Goodput = Figure{
		Name: "goodput", Heading: "GOODPUT REQ/S", Label: "Goodput (requests/s within the limits)",
		Key: "goodput", HigherIsBetter: true, format: scaled("%.2f", 1),
		read: func(s *job.Summary) (float64, bool) { return optional(s.Goodput) },
	}
	cacheHits = Figure{
		Heading: "CACHE HITS", Key: "cache_hit_rate", HigherIsBetter: true, format: scaled("%.1f%%", 100),
		read: func(s *job.Summary) (float64, bool) { return optional(s.CacheHitRate) },
	}
	requests = Figure{
		Heading: "REQUESTS", Key: "requests", format: scaled("%.0f", 1),
		read: func(s *job.Summary) (float64, bool) { return float64(s.Requests), s.Requests > 0 },
	}
	EvalScore = Figure{
		Name: "eval score", Heading: "EVAL", Label: "Eval score",
		Key: "eval_score", HigherIsBetter: true, format: scaled("%.3f", 1),
		read: func(s *job.Summary) (float64, bool) {
			if s.Eval == nil {
				return 0, false
			}
			return s.Eval.Score, true
		},
	}
	Energy = Figure{
		Name: "energy", Heading: "J/OUT TOKEN", Label: "Joules per output token",
		Key: "joules_per_output_token", format: FormatAmount,
		read: func(s *job.Summary) (float64, bool) { return s.JoulesPerToken, s.JoulesPerToken > 0 },
	}
)

var (
	// Headline has the figures that a table of results can show.
	Headline = []Figure{
		Throughput, OutputThroughput, Interactivity, TTFT, itl, RequestRate, InFlight, Goodput,
		cacheHits, requests, EvalScore,
	}
	// Compared has the figures whose changes a comparison gives.
	Compared = []Figure{Throughput, Interactivity, TTFT, RequestRate, InFlight, Goodput, EvalScore}
)

// FiguresOf keeps those of some figures that say something of any of some results, and heads them to suit.
func FiguresOf(results []job.Result, figures ...Figure) []Figure {
	allWhole := !slices.ContainsFunc(results, func(r job.Result) bool { return !isWhole(r.Point) })
	var kept []Figure
	for _, f := range figures {
		if slices.ContainsFunc(results, func(r job.Result) bool { return f.describes(&r) }) {
			kept = append(kept, f.headedFor(allWhole))
		}
	}
	return kept
}

// describes reports whether a result has the figure. In a closed loop, the rate and the requests in flight only
// repeat the throughput and the concurrency, though the rate is what a goodput is read against.
func (f Figure) describes(r *job.Result) bool {
	_, known := f.read(&r.Summary)
	switch f.Key {
	case RequestRate.Key:
		return known && (IsOpenLoop(r.Point) || r.Summary.Goodput != nil)
	case InFlight.Key:
		return known && IsOpenLoop(r.Point)
	}
	return known
}

// For returns the figure headed to suit a point.
func (f Figure) For(p job.Point) Figure { return f.headedFor(isWhole(p)) }

// headedFor returns the figure as it is, or as endpoints have it whose GPUs are unknown.
func (f Figure) headedFor(wholeEndpoints bool) Figure {
	if wholeEndpoints {
		f.Heading = strings.TrimSuffix(f.Heading, "/GPU")
		f.Label = strings.Replace(f.Label, " per GPU", " in all", 1)
		f.perGPU = false
	}
	return f
}

func optional(value *float64) (float64, bool) {
	if value == nil {
		return 0, false
	}
	return *value, true
}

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
	case f.Key == EvalScore.Key: // a score means nothing without its eval's name
		return s.Eval.Name + " " + f.format(value)
	}
	return f.format(value)
}

// Cell is the [Figure.Text] of a result, which says so if it is not for each GPU as its heading has it.
func (f Figure) Cell(r job.Result) string {
	text := f.Text(r.Summary)
	if f.perGPU && isWhole(r.Point) && text != "" {
		return text + " (whole endpoint)"
	}
	return text
}

// FormatChange formats a change in percent, which may be absent.
func FormatChange(percent *float64) string {
	if percent == nil {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", *percent)
}

// A LevelColumn shows how hard the loads of a table's rows press. It is their one kind of level, or else empty.
type LevelColumn job.LevelKind

// LevelColumnOf returns the column for some rows.
func LevelColumnOf[Row any](rows []Row, point func(Row) job.Point) LevelColumn {
	kind := job.AtOnce
	for i, row := range rows {
		own := point(row).Level().Kind
		if i > 0 && own != kind {
			return ""
		}
		kind = own
	}
	return LevelColumn(kind)
}

// Heading is CONC, RATE or SPEED, or LOAD for a mixture.
func (c LevelColumn) Heading() string { return strings.ToUpper(cmp.Or(string(c), "load")) }

// Cell gives a point's level, with its kind unless the heading has that.
func (c LevelColumn) Cell(p job.Point) string {
	return strings.TrimPrefix(p.Level().String(), string(c)+" ")
}
