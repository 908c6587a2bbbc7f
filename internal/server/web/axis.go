package web

import (
	"cmp"
	"math"

	"github.com/dustin/go-humanize"
)

// An axis has at most this many intervals between its ticks.
const maxIntervals = 6

// A tick is a labelled place on an axis.
type tick struct {
	At    float64
	Label string
}

// axis returns round ticks from 0 to at least most, and the scale that places a value between two ends.
func axis(most, from, to float64) (ticks []tick, scale func(float64) float64) {
	most = cmp.Or(most, 1)
	step := roundStep(most)
	steps := math.Ceil(most / step)
	scale = func(value float64) float64 {
		at := from + (to-from)*value/(steps*step)
		return math.Round(10*at) / 10
	}
	for i := range int(steps) + 1 {
		value := float64(i) * step
		ticks = append(ticks, tick{At: scale(value), Label: tickLabel(value)})
	}
	return ticks, scale
}

// roundStep returns the smallest interval of 1, 2 or 5 times a power of ten that reaches most in maxIntervals.
func roundStep(most float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(most/maxIntervals)))
	for _, multiple := range []float64{1, 2, 5} {
		if most/(power*multiple) <= maxIntervals {
			return power * multiple
		}
	}
	return power * 10
}

// tickLabel writes a figure with thousands separators, and without the noise of binary fractions.
func tickLabel(value float64) string {
	return humanize.Commaf(math.Round(value*1e9) / 1e9)
}
