package results

import (
	"math"
	"slices"
	"strconv"
)

// A Number is exported with five decimals.
type Number float64

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, math.Round(float64(n)*1e5)/1e5, 'f', -1, 64), nil
}

// ratio is a/b, or nil where that means nothing.
func ratio(a, b *Number) *Number {
	if a == nil || b == nil || *b <= 0 {
		return nil
	}
	return new(*a / *b)
}

// Stats describes a sample. An empty sample has no fields.
type Stats struct {
	Mean *Number `json:"mean,omitempty"`
	P50  *Number `json:"p50,omitempty"`
	P75  *Number `json:"p75,omitempty"`
	P90  *Number `json:"p90,omitempty"`
	P95  *Number `json:"p95,omitempty"`
	Std  *Number `json:"std,omitempty"`
}

func describe(sample []float64) Stats {
	if len(sample) == 0 {
		return Stats{}
	}
	sorted, n := slices.Sorted(slices.Values(sample)), float64(len(sample))
	var sum, squares float64
	for _, x := range sorted {
		sum += x
	}
	for _, x := range sorted {
		squares += (x - sum/n) * (x - sum/n)
	}
	at := func(p float64) *Number { return new(Number(percentile(sorted, p))) }
	return Stats{new(Number(sum / n)), at(50), at(75), at(90), at(95), new(Number(math.Sqrt(squares / n)))}
}

// percentile interpolates linearly, as NumPy does.
func percentile(sorted []float64, p float64) float64 {
	whole, fraction := math.Modf(float64(len(sorted)-1) * p / 100)
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + (high-low)*fraction
}

// describeRate inverts each statistic of a sample of times, so that p90 stays
// the slow side. Only the deviation is taken over the inverted sample.
func describeRate(times []float64) Stats {
	rates := make([]float64, len(times))
	for i, x := range times {
		rates[i] = 1 / x
	}
	s, one := describe(times), new(Number(1))
	return Stats{ratio(one, s.Mean), ratio(one, s.P50), ratio(one, s.P75), ratio(one, s.P90), ratio(one, s.P95), describe(rates).Std}
}

func (s Stats) median() float64 {
	if s.P50 == nil {
		return 0
	}
	return float64(*s.P50)
}
