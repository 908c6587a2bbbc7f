package results

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// Fixed is the result of a run at fixed sequence lengths, in InferenceX's flat form.
type Fixed struct {
	fixedFields
	// Stats is keyed like "p99.9_ttft", in seconds, and is flattened into the JSON.
	Stats     map[string]float64
	completed int
	span      span
}

type fixedFields struct {
	Identity
	ISL          int     `json:"isl"`
	OSL          int     `json:"osl"`
	PerGPU       float64 `json:"tput_per_gpu"`
	OutputPerGPU float64 `json:"output_tput_per_gpu"`
	InputPerGPU  float64 `json:"input_tput_per_gpu"`
	Power
	Warnings []string `json:"warnings,omitempty"`
}

func newFixed(p job.Point, completed int, total, output float64) *Fixed {
	gpus := float64(max(p.GPUs(), 1))
	return &Fixed{
		fixedFields{Identity: identify(p), ISL: p.ISL, OSL: p.OSL, PerGPU: total / gpus, OutputPerGPU: output / gpus, InputPerGPU: (total - output) / gpus, Power: Power{Schema: powerSchema}},
		map[string]float64{}, completed, span{},
	}
}

// set records a statistic. Interactivity is the reciprocal of each one of TPOT.
func (f *Fixed) set(key string, seconds float64) {
	if statistic, ok := strings.CutSuffix(key, "_tpot"); ok && seconds > 0 {
		f.Stats[statistic+"_intvty"] = 1 / seconds
	}
	f.Stats[key] = seconds
}

// NewFixed aggregates the successful requests of a run that took some seconds.
// gaps holds the time between chunks, over all of them.
func NewFixed(p job.Point, records []Record, gaps []float64, seconds float64) *Fixed {
	s := spanOf(p, records)
	f := newFixed(p, len(records), (s.in+s.out)/seconds, s.out/seconds)
	f.span = s
	samples := map[string][]float64{"itl": gaps}
	for _, r := range records {
		samples["ttft"], samples["e2el"] = append(samples["ttft"], r.TTFT), append(samples["e2el"], r.E2EL)
		if r.OutputTokens > 1 {
			samples["tpot"] = append(samples["tpot"], r.perToken(r.E2EL))
		}
	}
	for metric, sample := range samples {
		if slices.Sort(sample); len(sample) == 0 {
			continue
		}
		stats := describe(sample)
		f.set("mean_"+metric, float64(*stats.Mean))
		f.set("std_"+metric, float64(*stats.Std))
		for name, p := range map[string]float64{"median_": 50, "p90_": 90, "p99_": 99, "p99.9_": 99.9} {
			f.set(name+metric, percentile(sample, p))
		}
	}
	return f
}

// ReadFixed converts the result file of InferenceX's own fixed-length client.
func ReadFixed(p job.Point, data []byte) (*Fixed, error) {
	var client struct {
		Completed int     `json:"completed"`
		Total     float64 `json:"total_token_throughput"`
		Output    float64 `json:"output_throughput"`
	}
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(data, &client), json.Unmarshal(data, &fields)); err != nil {
		return nil, err
	}
	f := newFixed(p, client.Completed, client.Total, client.Output)
	for key, text := range fields {
		var ms float64
		if name, ok := strings.CutSuffix(key, "_ms"); ok && json.Unmarshal(text, &ms) == nil {
			f.set(name, ms/1000)
		}
	}
	return f, nil
}

// MarshalJSON implements json.Marshaler.
func (f *Fixed) MarshalJSON() ([]byte, error) {
	flat := map[string]json.RawMessage{}
	for _, part := range []any{f.fixedFields, f.Stats} {
		var fields map[string]json.RawMessage
		data, err := json.Marshal(part)
		if err = errors.Join(err, json.Unmarshal(data, &fields)); err != nil {
			return nil, err
		}
		maps.Copy(flat, fields)
	}
	return json.Marshal(flat)
}

// Summary returns the figures that tables and charts show.
func (f *Fixed) Summary() job.Summary {
	return job.Summary{
		ThroughputPerGPU: f.PerGPU, OutputPerGPU: f.OutputPerGPU, Requests: f.completed, JoulesPerToken: f.PerOutputToken,
		Interactivity: f.Stats["median_intvty"], TTFT: f.Stats["median_ttft"], ITL: f.Stats["median_tpot"],
	}
}
