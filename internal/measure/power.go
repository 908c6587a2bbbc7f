package measure

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"gpusweep/internal/job"
)

// maxSampleGap is the longest that a GPU may go unsampled in a valid measurement.
const maxSampleGap = 3 * time.Second

// A PowerSample is one GPU's draw at a moment.
type PowerSample struct {
	At    time.Time
	Watts float64
}

// Power is the GPUs' energy over the measured phase. Each joules-per figure divides all of it.
type Power struct {
	Schema         int     `json:"power_metric_schema_version" doc:"The version of InferenceX's definitions of the power figures"`
	Valid          int     `json:"power_valid" doc:"1 if power was measured throughout, or else 0"`
	PerGPU         float64 `json:"avg_power_w,omitempty" doc:"The mean power of one GPU, in watts"`
	Watts          float64 `json:"avg_total_gpu_power_w,omitempty" doc:"The mean power of all GPUs together, in watts"`
	Joules         float64 `json:"total_gpu_energy_j,omitempty" doc:"The energy of all GPUs over the measured phase, in joules"`
	PerQuery       float64 `json:"joules_per_successful_query,omitempty" doc:"All of the energy over the successful requests"`
	PerInputToken  float64 `json:"joules_per_input_token,omitempty" doc:"All of the energy over the input tokens"`
	PerOutputToken float64 `json:"joules_per_output_token,omitempty" doc:"All of the energy over the output tokens"`
	PerToken       float64 `json:"joules_per_total_token,omitempty" doc:"All of the energy over the input and output tokens"`
	RolePower
}

const powerSchema = 2

// A span is a measured phase, and the work done in it.
type span struct {
	from, to      time.Time
	gpus          int
	decodeGPUs    int // of those, in a disaggregated point
	requests      float64
	input, output float64 // tokens
}

func spanOf(p job.Point, records []Record) span {
	if len(records) == 0 {
		return span{}
	}
	return span{
		from:       slices.MinFunc(records, byStart).Start,
		to:         slices.MaxFunc(records, byEnd).End,
		gpus:       p.GPUs(),
		decodeGPUs: p.Decode.GPUs(),
		requests:   float64(len(records)),
		input:      total(records, inputTokens),
		output:     total(records, outputTokens),
	}
}

// power integrates each GPU's samples, which are in order. With an error, the figures are marked invalid.
func (s span) power(gpus [][]PowerSample) (Power, error) {
	invalid := Power{Schema: powerSchema}
	seconds := s.to.Sub(s.from).Seconds()
	if len(gpus) != s.gpus {
		return invalid, fmt.Errorf("%d GPUs were sampled, and the job has %d", len(gpus), s.gpus)
	}
	if seconds <= 0 || s.gpus == 0 || s.input == 0 || s.output == 0 {
		return invalid, errors.New("nothing was measured")
	}
	var joules float64
	var energies []float64
	for _, samples := range gpus {
		energy, err := s.integrate(samples)
		if err != nil {
			return invalid, err
		}
		joules += energy
		energies = append(energies, energy)
	}
	return Power{
		Schema:         powerSchema,
		Valid:          1,
		PerGPU:         round(joules/seconds/float64(s.gpus), 3),
		Watts:          round(joules/seconds, 3),
		Joules:         round(joules, 3),
		PerQuery:       round(joules/s.requests, 6),
		PerInputToken:  round(joules/s.input, 6),
		PerOutputToken: round(joules/s.output, 6),
		PerToken:       round(joules/(s.input+s.output), 6),
		RolePower:      s.rolePower(energies),
	}, nil
}

func round(x float64, decimals int) float64 {
	scale := math.Pow10(decimals)
	return math.Round(x*scale) / scale
}

// integrate sums trapezoids, cutting the first and last at the span's edges.
func (s span) integrate(samples []PowerSample) (joules float64, _ error) {
	if len(samples) < 2 || samples[0].At.After(s.from) || samples[len(samples)-1].At.Before(s.to) {
		return 0, errors.New("the samples do not cover the measured phase")
	}
	for i, next := range samples[1:] {
		previous := samples[i]
		width := next.At.Sub(previous.At).Seconds()
		// The span covers this part of the interval, in seconds from its start.
		from := max(s.from.Sub(previous.At).Seconds(), 0)
		to := min(s.to.Sub(previous.At).Seconds(), width)
		if to <= from {
			continue
		}
		if width > maxSampleGap.Seconds() {
			return 0, fmt.Errorf("a GPU went unsampled for %.1f s", width)
		}
		middle := (from + to) / 2
		watts := previous.Watts + (next.Watts-previous.Watts)*middle/width
		joules += (to - from) * watts
	}
	return joules, nil
}

// SetPower adds the energy figures, given each GPU's samples, or says why they are invalid.
// A gang's GPUs are those of its prefill workers, and then those of its decode workers.
func (c *Common) SetPower(gpus [][]PowerSample) error {
	power, err := c.span.power(gpus)
	c.Power = &power
	return err
}
