package worlds_test

import (
	"testing"

	"gpusweep/internal/sim/worlds"
)

// The targets are 1% wrong, and 10% that cannot tell at twice the threshold. These worlds are too few to show
// that, so each limit is what a search that just meets its target would stay within for 19 seeds of 20.
func TestSearchesAreSeldomWrong(t *testing.T) {
	for _, search := range worlds.Searches {
		t.Run(search.Name, func(t *testing.T) {
			t.Parallel()
			if score := search.Score(200, 1); score.Wrong > 0.025 || score.CannotTellTwice > 0.18 {
				t.Errorf("the simulated score is %+v", score)
			}
		})
	}
}
