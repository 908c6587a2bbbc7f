package scenario

import (
	"testing"

	"gpusweep/internal/testrig"
)

// A few seeds catch a broken method. `make scenarios` measures it properly.
func TestProductionPolicy(t *testing.T) {
	for name, good := range map[string]func(Figures) bool{
		"always-bad":   func(f Figures) bool { return f.LostAttempts <= 4 && f.Caught == 1 },
		"offload-only": func(f Figures) bool { return f.LostAttempts <= 4 && f.ScopedToOffload > 0.5 },
		"slow-node":    func(f Figures) bool { return f.LostAttempts <= 8 && f.Caught == 1 },
		"bad-image":    func(f Figures) bool { return f.BadWorkAttempts <= 40 },
		"outage":       func(f Figures) bool { return f.GoodJobsLost < 1 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, err := Named(name)
			testrig.Check(t, err)
			if f := s.mean(production, 1, 3); !good(f) || f.FalseExclusions > 0 {
				t.Errorf("got %+v", f)
			}
			if f := s.mean(none, 1, 1); good(f) {
				t.Errorf("the scenario does no harm even with no policy: %+v", f)
			}
		})
	}
}
