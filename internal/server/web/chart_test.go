package web

import (
	"fmt"
	"testing"

	"gpusweep/internal/results"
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

func TestTimelines(t *testing.T) {
	server := parseTable(results.TimelineHeader, "100,0.5,1,0,1000,0,,0,\n101,1,1,0,2000,500,,0,\n102,1,1,0,2000,500,,0,\n103,0,1,0,3000,1500,,0,\n104,0.2,1")
	got := fmt.Sprint(server.mean("kv_usage", 100))
	if want := "[[0 50] [1 100] [2 100] [3 0]]"; got != want {
		t.Errorf("KV usage is %s, want %s", got, want)
	}
	// Hits are 50% and then 100%. An idle second, an absent tier and an absent file draw nothing.
	charts := timelinesOf(server, nil)
	if len(charts) != 2 || len(charts[1].Series) != 1 || charts[1].Series[0].Line != "159.3,79 390,8 " {
		t.Errorf("the charts are %+v", charts)
	}
}
