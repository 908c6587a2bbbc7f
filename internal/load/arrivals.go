package load

import (
	"math"
	"math/rand/v2"
	"time"

	"gpusweep/internal/job"
)

// arrivals returns when each further request of a set rate is due. The first is due at 0.
type arrivals func() time.Duration

// freeArrivals is a plain Poisson process, as InferenceX's client has it.
func freeArrivals(perSecond float64, seed uint64) arrivals {
	rng := rand.New(rand.NewPCG(seed, 1))
	var due float64
	return func() time.Duration {
		due += rng.ExpFloat64() / perSecond
		return seconds(due)
	}
}

// exactArrivals scales the gaps so that every count requests take just as
// long as the rate says. Left to chance, 100 requests would be 10% off their rate.
func exactArrivals(kind job.Arrival, perSecond float64, count int, seed uint64) arrivals {
	const mostScaledTogether = 20_000 // these are drawn in about a millisecond
	rng := rand.New(rand.NewPCG(seed, 1))
	// ends has the end of each gap of a round, counted from the round's start.
	rounds := (count-1)/mostScaledTogether + 1
	ends := make([]float64, max(count/rounds, 1))
	sent := 0
	return func() time.Duration {
		place := sent % len(ends)
		if place == 0 {
			var sum float64
			for i := range ends {
				sum += drawGap(kind, rng)
				ends[i] = sum
			}
		}
		start := float64(sent - place)
		sent++
		return seconds((start + ends[place]/ends[len(ends)-1]*float64(len(ends))) / perSecond)
	}
}

// drawGap returns a gap between arrivals, in no particular unit.
func drawGap(kind job.Arrival, rng *rand.Rand) float64 {
	switch kind {
	case job.Constant:
		return 1
	case job.Bursty:
		return drawGamma(burstiness, rng)
	}
	return rng.ExpFloat64()
}

// burstiness is the shape of bursty gaps. Their deviation is then twice their mean, where Poisson's equals it.
const burstiness = 0.25

// drawGamma draws from a gamma distribution whose shape is below 1, by Jöhnk's method.
func drawGamma(shape float64, rng *rand.Rand) float64 {
	for {
		x := math.Pow(1-rng.Float64(), 1/shape)
		y := math.Pow(rng.Float64(), 1/(1-shape))
		if x+y <= 1 {
			return rng.ExpFloat64() * x / (x + y)
		}
	}
}
