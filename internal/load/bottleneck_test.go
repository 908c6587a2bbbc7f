package load

import (
	"math"
	"testing"
	"time"

	"gpusweep/internal/testrig"
)

func TestBottleneck(t *testing.T) {
	for _, tc := range []struct {
		strain strain
		want   string
	}{
		{strain{elapsed: time.Minute, cpu: time.Minute, cores: 2, pulses: 3000, latePulses: 30}, ""},
		{strain{elapsed: time.Second / 2, cpu: time.Second, cores: 2, pulses: 25, latePulses: 25}, ""},
		{strain{elapsed: time.Minute, cpu: 114 * time.Second, cores: 2, pulses: 3000}, "used 95% of the CPU time"},
		{strain{elapsed: time.Minute, cpu: time.Second, cores: 2, pulses: 3000, latePulses: 900},
			"for 30% of the time"},
	} {
		got := tc.strain.bottleneck()
		if tc.want == "" && got != "" {
			t.Errorf("%+v gave %q", tc.strain, got)
		}
		testrig.WantText(t, got, tc.want)
	}
}

func TestArrivalsArePoisson(t *testing.T) {
	const count, rate = 20_000, 250
	due := arrivals(count, rate, 1)
	if got := count / due[count-1].Seconds(); math.Abs(got/rate-1) > 0.02 {
		t.Errorf("the rate is %.1f, want %d", got, rate)
	}
	// Of exponential gaps, a share of 1/e is longer than the mean.
	long := 0.0
	for i := 1; i < count; i++ {
		if due[i]-due[i-1] > time.Second/rate {
			long++
		}
	}
	if math.Abs(long/count-1/math.E) > 0.02 {
		t.Errorf("%.0f of %d gaps are longer than the mean", long, count)
	}
}
