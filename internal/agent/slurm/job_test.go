package slurm

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	for text, want := range map[string]time.Duration{"0:59": 59 * time.Second, "7:59:58": 8*time.Hour - 2*time.Second,
		"2-00:01:00": 48*time.Hour + time.Minute, "INVALID": 0, "5": 0} {
		if got, err := parseTime(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: %v, %v", text, got, err)
		}
	}
}

func TestEnding(t *testing.T) {
	for description, want := range map[string]bool{
		"JobId=1 JobState=RUNNING Reason=None":                             false,
		"JobState=RUNNING PreemptEligibleTime=2026-01-01 PreemptTime=None": false,
		"JobState=RUNNING PreemptTime=2026-01-01T10:00:00":                 true,
		"JobState=COMPLETING":                                              true,
	} {
		if ending(description) != want {
			t.Errorf("%s: want %t", description, want)
		}
	}
}
