package load

import (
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
