package measure_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

// openLoop is 100 requests at 10 a second. Each waits for its first token as ttft says, and then takes 2 s.
func openLoop(p job.Point, ttft func(i int) float64, failed func(i int) bool) *measure.Fixed {
	var seen measure.Observed
	timing := measure.Timing{Open: true, Scheduled: 10, Sending: 9.9}
	for i := range 100 {
		full := ttft(i) + 2
		start := time.Unix(0, 0).Add(time.Duration(i) * 100 * time.Millisecond)
		r := measure.Record{
			Start: start, End: start.Add(time.Duration(full * float64(time.Second))),
			TTFT: ttft(i), E2EL: full, Full: full, InputTokens: 100, OutputTokens: 101,
		}
		if failed != nil && failed(i) {
			r.Error = &measure.RequestError{Code: 500}
		}
		seen.Records = append(seen.Records, r)
		timing.Elapsed = max(timing.Elapsed, float64(i)/10+full)
	}
	p.Rate = 10
	result := measure.NewFixed(p, seen, new(measure.Gaps), timing.Duration(seen))
	result.Run = new(measure.RunInfo)
	result.JudgeArrivals(seen, timing)
	return result
}

func TestOpenLoopGivesTheRateThatWasServed(t *testing.T) {
	for name, tc := range map[string]struct {
		ttft    func(i int) float64
		rate    float64
		warning string
	}{
		"keeps up":      {ttft: func(int) float64 { return 1 }, rate: 10},
		"one straggler": {ttft: func(i int) float64 { return 1 + 60*float64(i/99) }, rate: 10},
		"serves 5":      {ttft: func(i int) float64 { return 0.1 * float64(i+1) }, rate: 5, warning: "not reached"},
		"barely steady": {ttft: func(int) float64 { return 5 }, rate: 10, warning: "too short"},
		"never steady":  {ttft: func(int) float64 { return 38.1 }, rate: 2, warning: "not reached"},
	} {
		result := openLoop(job.Point{}, tc.ttft, nil)
		testrig.Check(t, measure.Check(result))
		s, warnings := result.Summary(), strings.Join(result.Warnings, "\n")
		if math.Abs(s.RequestRate-tc.rate) > 0.01 || math.Abs(s.OutputPerGPU-101*tc.rate) > 1 || s.Goodput != nil {
			t.Errorf("%s: the summary is %+v, want %v requests a second", name, s, tc.rate)
		}
		if !strings.Contains(warnings, tc.warning) || tc.warning == "" && warnings != "" {
			t.Errorf("%s: the warnings are %q, want %q", name, warnings, tc.warning)
		}
	}
}

func TestGoodputCountsSuccessesWithinEveryLimit(t *testing.T) {
	for limits, want := range map[string]float64{
		"ttft < 2s":              9.8,
		"ttft < 1s, tpot < 50ms": 4.8,
		"ttft < 2s, tpot < 10ms": 0,
		"e2el < 3s":              4.8,
	} {
		ttft := func(i int) float64 { return []float64{0.5, 1.5, 0.5, 1.5}[i%4] }
		s := openLoop(job.Point{Goodput: limits}, ttft, func(i int) bool { return i == 50 || i == 52 }).Summary()
		// The medians of the first and last quarters may differ, which moves the duration.
		if got := *s.Goodput * 9.8 / s.RequestRate; math.Abs(got-want) > 0.01 {
			t.Errorf("%s: the goodput is %v, want %v", limits, got, want)
		}
	}
}

func TestMeanInFlightFollowsLittlesLaw(t *testing.T) {
	if s := openLoop(job.Point{}, func(int) float64 { return 1 }, nil).Summary(); math.Abs(s.InFlight-30) > 0.01 {
		t.Errorf("%v are in flight, want 30", s.InFlight)
	}
}
