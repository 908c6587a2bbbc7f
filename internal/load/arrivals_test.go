package load

import (
	"math"
	"testing"
	"time"

	"gpusweep/internal/job"
)

func TestArrivalsHaveTheirRateAndSpread(t *testing.T) {
	const count, rate = 50_000, 250
	for name, tc := range map[string]struct {
		next arrivals
		// deviation is that of the gaps, over their mean.
		deviation float64
	}{
		"InferenceX's": {freeArrivals(rate, 1), 1},
		"Poisson":      {exactArrivals(job.Poisson, rate, count, 1), 1},
		"constant":     {exactArrivals(job.Constant, rate, count, 1), 0},
		"bursty":       {exactArrivals(job.Bursty, rate, count, 1), 2},
	} {
		var due time.Duration
		var squares float64
		for range count {
			before := due
			due = tc.next()
			squares += math.Pow((due-before).Seconds()*rate-1, 2)
		}
		if got := count / due.Seconds(); math.Abs(got/rate-1) > 0.02 {
			t.Errorf("%s: the rate is %.1f, want %d", name, got, rate)
		}
		if got := math.Sqrt(squares / count); math.Abs(got-tc.deviation) > 0.05 {
			t.Errorf("%s: the gaps deviate by %.2f of their mean, want %v", name, got, tc.deviation)
		}
	}
}

func TestFewArrivalsStillTakeTheirTime(t *testing.T) {
	next := exactArrivals(job.Bursty, 2, 10, 1)
	for range 9 {
		next()
	}
	if end := next(); end != 5*time.Second {
		t.Errorf("10 requests at 2 a second take %s", end)
	}
}
