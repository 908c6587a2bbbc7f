package control

import (
	"math"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
)

func TestALostAttemptCostsOnlyTheTimeUntilItWasLost(t *testing.T) {
	for name, later := range map[string]func(*fixture, store.Notice){
		"its host stays dead":      func(*fixture, store.Notice) {},
		"its host reports a crash": func(f *fixture, n store.Notice) { f.finish(n, failed(job.Score)) },
		"its host has forgotten it": func(f *fixture, n store.Notice) {
			_, err := f.ship(n, journal.Agent, 0, line(journal.Event{Empty: true}))
			testrig.Check(f.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "a")
			sweep := f.submit("img", 1)
			n := f.start()
			f.sql(`UPDATE loads SET created_at = created_at - interval '1 hour'`)
			f.silence("a")
			f.sql(`UPDATE loads SET created_at = created_at - interval '7 days', ended_at = ended_at - interval '7 days'`)
			later(f, n)

			timing, err := f.Timing(t.Context(), sweep)
			testrig.Check(t, err)
			if lost := timing.GPUHours.Lost; math.Round(lost) != 8 {
				t.Errorf("an hour on eight GPUs lost %v GPU-hours", lost)
			}
		})
	}
}

func TestAResumedAttemptHasNotEnded(t *testing.T) {
	f := newFixture(t, "a")
	f.submit("img", 1)
	n := f.start()
	f.silence("a")
	f.beat("a", n.Attempt)
	if a := f.job(1).Attempts[0]; a.State != job.AttemptRunning || a.EndedAt != nil {
		t.Errorf("it is %s, and ended at %v", a.State, a.EndedAt)
	}
}
