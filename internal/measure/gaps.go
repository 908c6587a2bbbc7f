package measure

import "math"

// A bucket of Gaps is a float64's exponent and its first bucketBits of
// fraction, which keeps each gap to within 0.025%.
const (
	bucketBits  = 11
	bucketShift = 52 - bucketBits
	// Gaps outside this range of seconds are counted at its ends.
	shortestGap = 1.0 / (1 << 24)
	longestGap  = 1 << 12
)

// Gaps is a histogram of the times between a reply's chunks. The largest runs
// have over a hundred million of them. The zero value is empty.
type Gaps struct {
	buckets      []int
	count        int
	sum, squares float64
}

func bucketOf(seconds float64) int {
	clamped := min(max(seconds, shortestGap), longestGap)
	return int((math.Float64bits(clamped) - math.Float64bits(shortestGap)) >> bucketShift)
}

// Add counts a gap.
func (g *Gaps) Add(seconds float64) {
	if g.buckets == nil {
		g.buckets = make([]int, bucketOf(longestGap)+1)
	}
	g.buckets[bucketOf(seconds)]++
	g.count++
	g.sum += seconds
	g.squares += seconds * seconds
}

// at returns the middle of the bucket that holds the gap of some rank.
func (g *Gaps) at(rank int) float64 {
	const halfBucket = 1 << (bucketShift - 1)
	for i, count := range g.buckets {
		if rank < count {
			return math.Float64frombits(math.Float64bits(shortestGap) + uint64(i)<<bucketShift + halfBucket)
		}
		rank -= count
	}
	return longestGap
}

func (g *Gaps) percentile(p float64) float64 { return interpolate(g.count, p, g.at) }

func (g *Gaps) moments() (mean, std float64) {
	mean = g.sum / float64(g.count)
	variance := g.squares/float64(g.count) - mean*mean
	return mean, math.Sqrt(max(variance, 0))
}
