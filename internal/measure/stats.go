package measure

import (
	"math"
	"slices"
	"strconv"

	"gpusweep/internal/job"
)

// A Number is exported with five decimals.
type Number float64

func (n Number) String() string {
	return strconv.FormatFloat(math.Round(float64(n)*1e5)/1e5, 'f', -1, 64)
}

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) { return []byte(n.String()), nil }

func orZero(n *Number) Number {
	if n == nil {
		return 0
	}
	return *n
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
	Mean *Number `json:"mean,omitempty" doc:"The mean"`
	P50  *Number `json:"p50,omitempty" doc:"The median"`
	P75  *Number `json:"p75,omitempty" doc:"The 75th percentile"`
	P90  *Number `json:"p90,omitempty" doc:"The 90th percentile"`
	P95  *Number `json:"p95,omitempty" doc:"The 95th percentile"`
	Std  *Number `json:"std,omitempty" doc:"The standard deviation"`
}

func describe(sample []float64) Stats {
	if len(sample) == 0 {
		return Stats{}
	}
	sorted := slices.Sorted(slices.Values(sample))
	mean, std := moments(sorted)
	at := func(p float64) *Number { return new(Number(percentile(sorted, p))) }
	return Stats{Mean: new(Number(mean)), Std: new(Number(std)), P50: at(50), P75: at(75), P90: at(90), P95: at(95)}
}

// moments returns the mean and the population's standard deviation.
func moments(sample []float64) (mean, std float64) {
	count := float64(len(sample))
	var sum, squares float64
	for _, x := range sample {
		sum += x
	}
	mean = sum / count
	for _, x := range sample {
		squares += (x - mean) * (x - mean)
	}
	return mean, math.Sqrt(squares / count)
}

// percentile interpolates linearly, as NumPy does.
func percentile(sorted []float64, p float64) float64 {
	return interpolate(len(sorted), p, func(rank int) float64 { return sorted[rank] })
}

// interpolate finds a percentile of count values, given the value at each rank.
func interpolate(count int, p float64, valueAt func(rank int) float64) float64 {
	whole, fraction := math.Modf(float64(count-1) * p / 100)
	low := valueAt(int(whole))
	high := valueAt(min(int(whole)+1, count-1))
	return low + (high-low)*fraction
}

// describeRate inverts each statistic of a sample of times, so that p90 stays
// the slow side. Only the deviation is taken over the inverted sample.
func describeRate(times []float64) Stats {
	rates := make([]float64, len(times))
	for i, x := range times {
		rates[i] = 1 / x
	}
	invert := func(n *Number) *Number { return ratio(new(Number(1)), n) }
	s := describe(times)
	return Stats{
		Mean: invert(s.Mean),
		P50:  invert(s.P50),
		P75:  invert(s.P75),
		P90:  invert(s.P90),
		P95:  invert(s.P95),
		Std:  describe(rates).Std,
	}
}

func (s Stats) median() float64 { return float64(orZero(s.P50)) }
func (s Stats) mean() float64   { return float64(orZero(s.Mean)) }

func (s Stats) statistics() job.Statistics {
	return job.Statistics{
		Mean: s.mean(),
		P50:  s.median(),
		P75:  float64(orZero(s.P75)),
		P90:  float64(orZero(s.P90)),
		P95:  float64(orZero(s.P95)),
	}
}
