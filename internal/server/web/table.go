package web

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxPoints is about one for every two pixels. More rows than that are reduced to one point for each run of them.
	maxPoints = 180
	// implausible is beyond any time or value that a sound sample has.
	implausible = 1e9
)

// A table is a CSV file of numbers by column. An empty cell is NaN.
type table map[string][]float64

// parseTable passes over the header, and any line that is not all there.
func parseTable(header, text string) table {
	t := table{}
	names := strings.Split(header, ",")
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimSpace(line), ",")
		whole := len(cells) == len(names) && strings.HasSuffix(line, "\n")
		if !whole || math.IsNaN(parseCell(cells[0])) {
			continue
		}
		for i, name := range names {
			t[name] = append(t[name], parseCell(cells[i]))
		}
	}
	return t
}

func parseCell(cell string) float64 {
	value, err := strconv.ParseFloat(cell, 64)
	if err != nil || math.IsInf(value, 0) {
		return math.NaN()
	}
	return value
}

// A sample is a value at some seconds into the workload.
type sample struct{ seconds, value float64 }

// reduce makes one sample of each run of rows. It leaves out the runs that have no plausible value.
func (t table) reduce(valueOf func(from, to int) float64) []sample {
	times := t["time"]
	if len(times) == 0 {
		return nil
	}
	runSeconds := (times[len(times)-1] - times[0]) / maxPoints
	plausible := func(x float64) bool { return x >= 0 && x < implausible }
	var samples []sample
	for from := 0; from < len(times); {
		to := from + 1
		for to < len(times) && times[to] <= times[from]+runSeconds {
			to++
		}
		s := sample{seconds: times[to-1] - times[0], value: valueOf(from, to)}
		if plausible(s.seconds) && plausible(s.value) {
			samples = append(samples, s)
		}
		from = to
	}
	return samples
}

func (t table) mean(column string, scale float64) []sample {
	return t.reduce(func(from, to int) float64 {
		var sum float64
		for _, value := range t[column][from:to] {
			sum += value
		}
		return scale * sum / float64(to-from)
	})
}

func (t table) highest(column string) []sample {
	return t.reduce(func(from, to int) float64 { return slices.Max(t[column][from:to]) })
}

// percentOf returns the growth of one running total as a percentage of the growth of another.
func (t table) percentOf(part, whole string) []sample {
	return t.reduce(func(from, to int) float64 {
		growth := func(column string) float64 { return t[column][to-1] - t[column][max(from-1, 0)] }
		return 100 * growth(part) / growth(whole)
	})
}
