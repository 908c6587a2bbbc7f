package measure

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// The files that AIPerf leaves.
const (
	AIPerfRequests = "profile_export.jsonl"
	AIPerfSummary  = "profile_export_aiperf.json"
	aiperfServer   = "server_metrics_export.json"
)

// ReadAIPerf aggregates the artifacts of an AIPerf run, which writes its
// times in the zone that it ran in. engine may be nil.
func ReadAIPerf(p job.Point, artifacts fs.FS, zone *time.Location, engine *plan.Telemetry) (*Aggregate, error) {
	seen, err := decodeFile(artifacts, AIPerfRequests, decodeRecords)
	if err != nil {
		return nil, err
	}
	summary, err := decodeFile(artifacts, AIPerfSummary, decodeSummary)
	if err != nil {
		return nil, err
	}
	series, err := decodeFile(artifacts, aiperfServer, decodeSeries)
	// Without that file, the aggregate says that there are no server metrics.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	seen.Server = NewReadings(series, engine)

	a := New(p, seen)
	a.Dataset = summary.Metadata.Dataset
	a.Requests.Cache.Theoretical = summary.theoreticalHitRate()
	if from, to, err := summary.phase(zone); err == nil {
		a.span.from = from
		a.span.to = to
	}
	if !summary.Metadata.Valid {
		a.Warn("AIPerf does not call the run a valid submission: %s", strings.Join(summary.Metadata.Reasons, ", "))
	}
	return a, nil
}

func decodeFile[T any](dir fs.FS, name string, decode func(*json.Decoder) (T, error)) (T, error) {
	var nothing T
	file, err := dir.Open(name)
	if err != nil {
		return nothing, err
	}
	defer file.Close()
	value, err := decode(json.NewDecoder(file))
	if err != nil {
		return nothing, invalidf("AIPerf's %s: %w", name, err)
	}
	return value, nil
}

// aiperfSummary is what is used of the file AIPerfSummary.
type aiperfSummary struct {
	Metadata struct {
		Valid   bool     `json:"submission_valid"`
		Reasons []string `json:"submission_invalid_reasons"`
		Dataset Dataset
	}
	Start string                             `json:"start_time"`
	End   string                             `json:"end_time"`
	Hits  *struct{ Sum, Count, Avg float64 } `json:"theoretical_prefix_cache_hit"`
}

func decodeSummary(d *json.Decoder) (aiperfSummary, error) {
	var summary aiperfSummary
	err := d.Decode(&summary)
	return summary, err
}

func (s aiperfSummary) phase(zone *time.Location) (from, to time.Time, err error) {
	const layout = "2006-01-02T15:04:05"
	from, err = time.ParseInLocation(layout, s.Start, zone)
	if err != nil {
		return from, to, err
	}
	to, err = time.ParseInLocation(layout, s.End, zone)
	return from, to, err
}

func (s aiperfSummary) theoreticalHitRate() *Number {
	switch {
	case s.Hits == nil:
		return nil
	case s.Hits.Count > 0:
		return new(Number(s.Hits.Sum / s.Hits.Count))
	}
	return new(Number(s.Hits.Avg / 100))
}

// An AIPerfRecord is one line of AIPerfRequests. Times are in milliseconds.
type AIPerfRecord struct {
	Metadata struct {
		Phase     string `json:"benchmark_phase"`
		Start     int64  `json:"request_start_ns"`
		End       int64  `json:"request_end_ns"`
		Cancelled bool   `json:"was_cancelled"`
	} `json:"metadata"`
	Metrics struct {
		TTFT    AIPerfValue  `json:"time_to_first_token"`
		E2EL    AIPerfValue  `json:"request_latency"`
		FullITL AIPerfValue  `json:"full_response_inter_token_latency"`
		In      *AIPerfValue `json:"input_sequence_length,omitempty"`
		Out     *AIPerfValue `json:"output_sequence_length,omitempty"`
		// OutMismatch is the percentage by which the output was longer than the one asked for.
		OutMismatch *AIPerfValue `json:"osl_mismatch_diff_pct,omitempty"`
		// Gaps has the time from each chunk of content to the next.
		Gaps struct {
			Value []float64 `json:"value"`
		} `json:"inter_chunk_latency,omitzero"`
	} `json:"metrics"`
	Error *RequestError `json:"error,omitempty"`
}

// An AIPerfValue is one of a request's metrics.
type AIPerfValue struct {
	Value float64 `json:"value"`
}

func decodeRecords(d *json.Decoder) (Observed, error) {
	var seen Observed
	for number := 1; ; number++ {
		var line AIPerfRecord
		err := d.Decode(&line)
		if errors.Is(err, io.EOF) {
			return seen, nil
		}
		if err != nil {
			return Observed{}, fmt.Errorf("record %d: %w", number, err)
		}
		if line.Metadata.Cancelled && line.Error == nil && line.Metrics.Out == nil {
			seen.CutOff++
			continue
		}
		seen.Records = append(seen.Records, line.record())
	}
}

func (line *AIPerfRecord) record() Record {
	m := line.Metrics
	r := Record{
		Warmup: cmp.Or(line.Metadata.Phase, "profiling") != "profiling",
		Start:  time.Unix(0, line.Metadata.Start),
		End:    time.Unix(0, line.Metadata.End),
		TTFT:   m.TTFT.Value / 1000,
		E2EL:   m.E2EL.Value / 1000,
		Error:  line.Error,
	}
	if m.In == nil || m.Out == nil {
		if r.Error == nil && !r.Warmup {
			r.Error = &RequestError{Type: "IncompleteResponse", Message: "the reply had no token counts"}
		}
		return r
	}
	for _, gap := range m.Gaps.Value {
		r.Pace.Add(gap / 1000)
	}
	r.InputTokens = TokenCount(m.In.Value)
	r.OutputTokens = TokenCount(m.Out.Value)
	r.Full = (m.TTFT.Value + m.FullITL.Value*(m.Out.Value-1)) / 1000
	if m.OutMismatch != nil && m.OutMismatch.Value > -100 {
		r.RequestedOutput = TokenCount(m.Out.Value / (1 + m.OutMismatch.Value/100))
	}
	return r
}

// TokenCount converts a count that JSON gave as any number. One too large for an int stays implausibly large.
func TokenCount(n float64) int {
	const limit = 1e18
	return int(math.Round(min(max(n, -limit), limit)))
}

// decodeSeries holds one metric at a time, since the file can reach gigabytes.
func decodeSeries(d *json.Decoder) ([]Series, error) {
	var all []Series
	readMetric := func(name string) error {
		var metric struct {
			Series []struct {
				Endpoint string `json:"endpoint_url"`
				Labels   map[string]string
				Stats    struct{ Total, Max, Avg float64 }
			}
		}
		if err := d.Decode(&metric); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for _, s := range metric.Series {
			all = append(all, Series{
				Name:     strings.TrimSuffix(name, "_total"),
				Endpoint: s.Endpoint,
				Labels:   s.Labels,
				Value:    cmp.Or(s.Stats.Total, s.Stats.Max),
				Mean:     s.Stats.Avg,
			})
		}
		return nil
	}
	err := eachMember(d, func(key string) error {
		if key == "metrics" {
			return eachMember(d, readMetric)
		}
		return d.Decode(new(json.RawMessage))
	})
	return all, err
}

// eachMember walks a JSON object. read must consume each member's value.
func eachMember(d *json.Decoder, read func(key string) error) error {
	opening, err := d.Token()
	if err != nil {
		return err
	}
	if opening != json.Delim('{') {
		return errors.New("expected an object")
	}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return err
		}
		if err := read(fmt.Sprint(key)); err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}
