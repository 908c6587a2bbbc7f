package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesUpToItsLimitAndStartsAgain(t *testing.T) {
	backoff := Backoff{First: time.Second, Max: 5 * time.Second}
	for range 2 {
		for _, seconds := range []float64{1, 2, 4, 5, 5} {
			if got := backoff.Next().Seconds(); got < 0.75*seconds || got > 1.25*seconds {
				t.Errorf("got a delay of %v s, want about %v s", got, seconds)
			}
		}
		backoff.Reset()
	}
}

func TestJitterSpreadsAFleet(t *testing.T) {
	milliseconds := map[int64]bool{}
	for range 1000 {
		milliseconds[Jitter(time.Second).Milliseconds()] = true
	}
	if len(milliseconds) < 100 {
		t.Errorf("1000 delays fell in only %d different milliseconds", len(milliseconds))
	}
}

func TestUntilEndsAtASuccessOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := Backoff{First: time.Second, Max: time.Minute}
		calls := 0
		succeeded := Until(t.Context(), backoff, "testing", func() error {
			calls++
			if calls < 3 {
				return errors.New("not yet")
			}
			return nil
		})
		if !succeeded || calls != 3 {
			t.Errorf("got %t after %d calls, want success after 3", succeeded, calls)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if Until(ctx, backoff, "testing", func() error { return errors.New("never") }) {
			t.Error("an action that always fails was said to succeed")
		}
	})
}
