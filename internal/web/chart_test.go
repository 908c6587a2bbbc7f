package web

import (
	"fmt"
	"testing"
)

func TestFrontierLeavesOutBeatenPoints(t *testing.T) {
	// A smaller y is higher on the page. The point at 2,8 is beaten either way.
	dots := []dot{{X: 1, Y: 7}, {X: 2, Y: 8}, {X: 3, Y: 1}, {X: 4, Y: 5}}
	for better, want := range map[float64]string{1: "4,5 3,1 ", -1: "1,7 3,1 "} {
		if got := frontier(dots, better); got != want {
			t.Errorf("better %v: %q, want %q", better, got, want)
		}
	}
}

func TestAxisEndsOnARoundFigure(t *testing.T) {
	for most, want := range map[float64]string{0: "{100 1}", 0.29: "{100 0.3}", 97034: "{100 100000}", 298.5: "{100 300}"} {
		ticks, scale := axis(most, 0, 100)
		if got := fmt.Sprint(ticks[len(ticks)-1]); got != want || scale(most) > 100 || len(ticks) > 7 {
			t.Errorf("up to %v: ticks %v, want the last to be %s", most, ticks, want)
		}
	}
}
