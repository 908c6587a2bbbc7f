package results

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"gpusweep/internal/job"
)

// The files that AIPerf leaves.
const (
	AIPerfRequests = "profile_export.jsonl"
	AIPerfSummary  = "profile_export_aiperf.json"
	aiperfServer   = "server_metrics_export.json"
)

// ReadAIPerf aggregates the artifacts of an AIPerf run, which writes its
// times in the zone that it ran in.
func ReadAIPerf(p job.Point, artifacts fs.FS, zone *time.Location) (*Aggregate, error) {
	var records []Record
	var series []Series
	var summary struct {
		Metadata struct {
			Valid   bool     `json:"submission_valid"`
			Reasons []string `json:"submission_invalid_reasons"`
			Dataset Dataset
		}
		Start string                             `json:"start_time"`
		End   string                             `json:"end_time"`
		Hits  *struct{ Sum, Count, Avg float64 } `json:"theoretical_prefix_cache_hit"`
	}
	serverErr := decodeFile(artifacts, aiperfServer, func(d *json.Decoder) (err error) { series, err = aiperfSeries(d); return err })
	if errors.Is(serverErr, fs.ErrNotExist) {
		serverErr = nil // the aggregate says that there are no server metrics
	}
	err := errors.Join(serverErr,
		decodeFile(artifacts, AIPerfRequests, func(d *json.Decoder) (err error) { records, err = aiperfRecords(d); return err }),
		decodeFile(artifacts, AIPerfSummary, func(d *json.Decoder) error { return d.Decode(&summary) }))
	if err != nil {
		return nil, err
	}
	a := New(p, records, series)
	a.Dataset = summary.Metadata.Dataset
	const layout = "2006-01-02T15:04:05"
	from, fromErr := time.ParseInLocation(layout, summary.Start, zone)
	if to, err := time.ParseInLocation(layout, summary.End, zone); err == nil && fromErr == nil {
		a.span.from, a.span.to = from, to
	}
	if hits := summary.Hits; hits != nil && hits.Count > 0 {
		a.Requests.Cache.Theoretical = new(Number(hits.Sum / hits.Count))
	} else if hits != nil {
		a.Requests.Cache.Theoretical = new(Number(hits.Avg / 100))
	}
	if m := summary.Metadata; !m.Valid {
		a.Warnings = append(a.Warnings, "AIPerf does not call the run a valid submission: "+strings.Join(m.Reasons, ", "))
	}
	return a, nil
}

func decodeFile(dir fs.FS, name string, decode func(*json.Decoder) error) error {
	f, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := decode(json.NewDecoder(f)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// An AIPerfRecord is one line of AIPerfRequests. Times are in milliseconds.
type AIPerfRecord struct {
	Metadata struct {
		Phase string `json:"benchmark_phase"`
		Start int64  `json:"request_start_ns"`
		End   int64  `json:"request_end_ns"`
	} `json:"metadata"`
	Metrics struct {
		TTFT    aiperfValue `json:"time_to_first_token"`
		E2EL    aiperfValue `json:"request_latency"`
		FullITL aiperfValue `json:"full_response_inter_token_latency"`
		In      aiperfValue `json:"input_sequence_length"`
		Out     aiperfValue `json:"output_sequence_length"`
	} `json:"metrics"`
	Error *RequestError `json:"error,omitempty"`
}

type aiperfValue struct {
	Value float64 `json:"value"`
}

func aiperfRecords(d *json.Decoder) (records []Record, _ error) {
	for {
		var line AIPerfRecord
		if err := d.Decode(&line); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, fmt.Errorf("record %d: %w", len(records)+1, err)
		}
		m := line.Metrics
		records = append(records, Record{
			Warmup: cmp.Or(line.Metadata.Phase, "profiling") != "profiling", Start: time.Unix(0, line.Metadata.Start), End: time.Unix(0, line.Metadata.End),
			TTFT: m.TTFT.Value / 1000, E2EL: m.E2EL.Value / 1000, Full: (m.TTFT.Value + m.FullITL.Value*(m.Out.Value-1)) / 1000,
			InputTokens: int(m.In.Value), OutputTokens: int(m.Out.Value), Error: line.Error,
		})
	}
}

// aiperfSeries holds one metric at a time, since the file can reach gigabytes.
func aiperfSeries(d *json.Decoder) (series []Series, _ error) {
	err := eachMember(d, func(key string) error {
		if key != "metrics" {
			return d.Decode(new(json.RawMessage))
		}
		return eachMember(d, func(name string) error {
			var metric struct {
				Series []struct {
					Endpoint string `json:"endpoint_url"`
					Labels   struct{ Engine, Source string }
					Stats    struct{ Total, Max float64 }
				}
			}
			err := d.Decode(&metric)
			for _, s := range metric.Series {
				series = append(series, Series{name, s.Endpoint, s.Labels.Engine, s.Labels.Source, cmp.Or(s.Stats.Total, s.Stats.Max)})
			}
			return err
		})
	})
	return series, err
}

// eachMember walks a JSON object. read must consume each member's value.
func eachMember(d *json.Decoder, read func(key string) error) error {
	if open, err := d.Token(); open != json.Delim('{') {
		return cmp.Or(err, errors.New("expected an object"))
	}
	for d.More() {
		key, err := d.Token()
		if err == nil {
			err = read(fmt.Sprint(key))
		}
		if err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

// Check is what InferenceX's workflow requires of a run's requests.
func (a *Aggregate) Check() error {
	if completed := a.Total - a.Accounting.Warmup; a.Successful == 0 || 10*(completed-a.Successful) > completed {
		return fmt.Errorf("%d of %d requests failed, over the limit of 10%%", completed-a.Successful, completed)
	}
	return nil
}
