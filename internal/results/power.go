package results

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
	Schema         int     `json:"power_metric_schema_version"`
	Valid          int     `json:"power_valid"`
	PerGPU         float64 `json:"avg_power_w,omitempty"`
	Watts          float64 `json:"avg_total_gpu_power_w,omitempty"`
	Joules         float64 `json:"total_gpu_energy_j,omitempty"`
	PerQuery       float64 `json:"joules_per_successful_query,omitempty"`
	PerInputToken  float64 `json:"joules_per_input_token,omitempty"`
	PerOutputToken float64 `json:"joules_per_output_token,omitempty"`
	PerToken       float64 `json:"joules_per_total_token,omitempty"`
}

const powerSchema = 2

// A span is a measured phase, and the work done in it.
type span struct {
	from, to          time.Time
	gpus              int
	requests, in, out float64
}

func spanOf(p job.Point, records []Record) span {
	if len(records) == 0 {
		return span{}
	}
	return span{
		from: slices.MinFunc(records, byStart).Start, to: slices.MaxFunc(records, byEnd).End, gpus: p.GPUs(), requests: float64(len(records)),
		in:  float64(*total(records, func(r *Record) int { return r.InputTokens })),
		out: float64(*total(records, func(r *Record) int { return r.OutputTokens })),
	}
}

// power integrates each GPU's samples, which are in order. With an error, the figures are marked invalid.
func (s span) power(gpus [][]PowerSample) (Power, error) {
	p, seconds := Power{Schema: powerSchema}, s.to.Sub(s.from).Seconds()
	switch {
	case len(gpus) != s.gpus:
		return p, fmt.Errorf("%d GPUs were sampled, and the job has %d", len(gpus), s.gpus)
	case seconds <= 0 || s.gpus == 0 || s.in == 0 || s.out == 0:
		return p, errors.New("nothing was measured")
	}
	var joules float64
	for _, samples := range gpus {
		energy, err := s.integrate(samples)
		if err != nil {
			return p, err
		}
		joules += energy
	}
	round := func(x, scale float64) float64 { return math.Round(x*scale) / scale }
	return Power{
		powerSchema, 1, round(joules/seconds/float64(s.gpus), 1e3), round(joules/seconds, 1e3), round(joules, 1e3),
		round(joules/s.requests, 1e6), round(joules/s.in, 1e6), round(joules/s.out, 1e6), round(joules/(s.in+s.out), 1e6),
	}, nil
}

// integrate sums trapezoids, cutting the first and last at the span's edges.
func (s span) integrate(samples []PowerSample) (joules float64, _ error) {
	if len(samples) < 2 || samples[0].At.After(s.from) || samples[len(samples)-1].At.Before(s.to) {
		return 0, errors.New("the samples do not cover the measured phase")
	}
	for i, b := range samples[1:] {
		a := samples[i]
		width := b.At.Sub(a.At).Seconds()
		from, to := max(s.from.Sub(a.At).Seconds(), 0), min(s.to.Sub(a.At).Seconds(), width)
		switch {
		case to <= from:
		case width > maxSampleGap.Seconds():
			return 0, fmt.Errorf("a GPU went unsampled for %.1f s", width)
		default:
			joules += (to - from) * (a.Watts + (b.Watts-a.Watts)*(from+to)/2/width)
		}
	}
	return joules, nil
}

// SetPower adds the energy figures, given each GPU's samples, or says why they are invalid.
func (a *Aggregate) SetPower(gpus [][]PowerSample) error {
	p, err := a.span.power(gpus)
	a.Power = &p
	return err
}

// SetPower is the same for a run at fixed lengths.
func (f *Fixed) SetPower(gpus [][]PowerSample) (err error) {
	f.Power, err = f.span.power(gpus)
	return err
}
