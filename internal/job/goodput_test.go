package job_test

import (
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

func TestLimitsHaveOneForm(t *testing.T) {
	for text, want := range map[string]string{
		"TPOT<0.05s and ttft <= 2000 ms": "ttft < 2s, tpot < 50ms",
		"e2el < 1.5m":                    "e2el < 90s",
	} {
		limits, err := job.ParseLimits(text)
		if err != nil || limits.String() != want {
			t.Errorf("%q gave %q, %v; want %q", text, limits, err, want)
		}
	}
}

func TestLimitsThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"p90 ttft < 2s":        "a limit on each request",
		"ttft < 2":             "a limit on each request",
		"itl < 2s":             "ttft, tpot or e2el",
		"ttft < 0s":            "above 0",
		"ttft < 1s, ttft < 2s": "two limits",
	} {
		_, err := job.ParseLimits(text)
		testrig.WantError(t, err, want)
	}
}
