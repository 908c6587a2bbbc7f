package analysis

import (
	"testing"

	"gpusweep/internal/job"
)

func TestFalls(t *testing.T) {
	type runs = []float64
	for name, test := range map[string]struct {
		before, after runs
		want          job.Outcome
	}{
		"one run, unchanged":           {runs{50}, runs{49.5}, job.No},
		"one run, halved":              {runs{50}, runs{25}, job.Yes},
		"one run, down to nothing":     {runs{50}, runs{0}, job.Yes},
		"one run, just inside":         {runs{50}, runs{48}, job.CannotTell},
		"one run, just beyond":         {runs{50}, runs{47}, job.CannotTell},
		"steady runs, just inside":     {runs{50, 50.1, 49.9}, runs{48.3, 48.4, 48.2}, job.No},
		"steady runs, just beyond":     {runs{50, 50.1, 49.9}, runs{46.7, 46.8, 46.6}, job.Yes},
		"slower and less steady":       {runs{50, 50, 50}, runs{34, 25, 17}, job.Yes},
		"too scattered":                {runs{50, 40, 60}, runs{60, 40, 50}, job.CannotTell},
		"one disturbed run":            {runs{50, 51, 49.5}, runs{50, 30, 50.5}, job.No},
		"one disturbed run of two":     {runs{50, 51}, runs{50, 30}, job.CannotTell},
		"two slow runs of five":        {runs{50, 50, 50, 50, 50}, runs{50, 50, 50, 25, 25}, job.CannotTell},
		"a disturbed baseline":         {runs{50, 30, 50.5}, runs{44, 45, 44.5}, job.Yes},
		"one fast run hides no fall":   {runs{50, 50, 50}, runs{45, 45, 90}, job.CannotTell},
		"a gain, however it scattered": {runs{50, 50, 50}, runs{90, 100, 120}, job.No},
	} {
		got := Falls(test.before, test.after, 5)
		if got.Outcome != test.want || (got.Runs > len(test.after)) != (test.want == job.CannotTell) {
			t.Errorf("%s: got %+v, want %s", name, got, test.want)
		}
	}
}

func TestRisesAndLimits(t *testing.T) {
	for i, test := range []struct {
		got  Judgement
		want job.Outcome
	}{
		{Rises([]float64{1}, []float64{2}, 50), job.Yes},
		{Rises([]float64{1}, []float64{1.5}, 50), job.CannotTell},
		{Rises([]float64{1}, []float64{1.4}, 50), job.No},
		{Exceeds([]float64{2.2}, 2), job.Yes},
		{Exceeds([]float64{1.99}, 2), job.CannotTell},
		{Exceeds([]float64{1.8, 9, 1.82}, 2), job.No},
	} {
		if test.got.Outcome != test.want {
			t.Errorf("case %d: got %+v, want %s", i, test.got, test.want)
		}
	}
}
