package measure

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// A Record is one request as the client saw it. Latencies are seconds from
// its start, which is the send or, in an open loop, when it was due. They are 0 where there is none.
type Record struct {
	Stream string    `json:"stream"`
	Turn   int       `json:"turn"`
	Lane   int       `json:"lane"`
	Warmup bool      `json:"warmup"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`

	TTFT float64 `json:"ttft"` // to the first content
	E2EL float64 `json:"e2el"` // to the last content
	Full float64 `json:"full"` // to the end of the response
	// SendWait is how long after it was due the request went out, where arrivals are paced.
	SendWait float64 `json:"send_wait,omitempty"`

	// These are the server's counts.
	InputTokens  int  `json:"input_tokens"`
	OutputTokens int  `json:"output_tokens"`
	CachedTokens *int `json:"cached_tokens,omitempty"`

	// These are what was asked for, and what a cache without limits would have found of it.
	RecordedInput   int `json:"recorded_input_tokens"`
	RequestedOutput int `json:"requested_output_tokens"`
	HitBlocks       int `json:"theoretical_hit_blocks"`
	Blocks          int `json:"blocks"`

	Streamed Streamed      `json:"streamed,omitzero"`
	Pace     Pace          `json:"pace,omitzero"`
	Error    *RequestError `json:"error,omitempty"`
}

// CountFromDue moves the record's start back to when the request was due.
func (r *Record) CountFromDue() {
	r.Start = r.Start.Add(-time.Duration(r.SendWait * float64(time.Second)))
	r.Full += r.SendWait
	if r.TTFT > 0 {
		r.TTFT += r.SendWait
		r.E2EL += r.SendWait
	}
}

// maxRequestTokens is far above any model's context.
const maxRequestTokens = 100_000_000

// CheckCounts returns an error if the server's counts for a completed request cannot be true.
func (r *Record) CheckCounts() error {
	fewestOutput := 0
	if r.TTFT > 0 {
		fewestOutput = 1 // some content arrived
	}
	switch {
	case r.Error != nil:
		return nil
	case r.InputTokens < 1 || r.InputTokens > maxRequestTokens:
		return invalidf("the server reported %d prompt tokens for a request", r.InputTokens)
	case r.OutputTokens < fewestOutput || r.OutputTokens > maxRequestTokens:
		return invalidf("the server reported %d output tokens for a request", r.OutputTokens)
	case r.CachedTokens != nil && (*r.CachedTokens < 0 || *r.CachedTokens > r.InputTokens):
		return invalidf("the server reported %d cached tokens for a prompt of %d, a cache hit rate of %.0f%%",
			*r.CachedTokens, r.InputTokens, 100*float64(*r.CachedTokens)/float64(r.InputTokens))
	}
	return nil
}

// perToken spreads the time after the first content over the tokens after the first.
func (r *Record) perToken(until float64) float64 {
	if r.OutputTokens < 2 || r.TTFT == 0 {
		return 0
	}
	return (until - r.TTFT) / float64(r.OutputTokens-1)
}

// Unanswered is the type of error of a request that the server never finished, though it went on working.
const Unanswered = "Unanswered"

// IsUnanswered reports whether the server never finished the request, though it went on working.
func (r *Record) IsUnanswered() bool { return r.Error != nil && r.Error.Type == Unanswered }

// A RequestError says why a request failed.
type RequestError struct {
	Type    string `json:"type,omitempty"`
	Code    int    `json:"code,omitempty"`
	Message string `json:"message"`
	// FromServer says that the type and the message are the server's own words.
	FromServer bool `json:"-"`
}

func (e *RequestError) Error() string { return e.kind() + ": " + e.Message }

// kind is the category that InferenceX counts the error under.
func (e *RequestError) kind() string {
	if e.Type == "" && e.Code != 0 {
		return strconv.Itoa(e.Code)
	}
	lead, _, _ := strings.Cut(e.Message, ":")
	return cmp.Or(e.Type, lead)
}

// successes returns the measured requests that succeeded, which are all that the figures count.
func successes(records []Record) []Record {
	kept := make([]Record, 0, len(records))
	for _, r := range records {
		if !r.Warmup && r.Error == nil {
			kept = append(kept, r)
		}
	}
	return kept
}

// sample collects a quantity from the records that have it.
func sample(records []Record, quantity func(*Record) float64) []float64 {
	values := make([]float64, 0, len(records))
	for i := range records {
		if x := quantity(&records[i]); x > 0 {
			values = append(values, x)
		}
	}
	return values
}

func total(records []Record, quantity func(*Record) float64) float64 {
	var sum float64
	for i := range records {
		sum += quantity(&records[i])
	}
	return sum
}

func inputTokens(r *Record) float64  { return float64(r.InputTokens) }
func outputTokens(r *Record) float64 { return float64(r.OutputTokens) }
func askedInput(r *Record) float64   { return float64(r.RecordedInput) }
func askedOutput(r *Record) float64  { return float64(r.RequestedOutput) }

func byStart(a, b Record) int { return a.Start.Compare(b.Start) }
func byEnd(a, b Record) int   { return a.End.Compare(b.End) }
