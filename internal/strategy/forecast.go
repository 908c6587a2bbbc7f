package strategy

import (
	"math"

	"gpusweep/internal/job"
)

// The growth of an arm between two points is the power of the load by which its throughput rises: 1 while more load
// costs its users nothing, and 0 once it is saturated. From end to end, 19 in 20 recorded arms grow by more than 0.44.
const (
	// stalledGrowth is so low that the upper point may lie beyond a collapse, as when the KV cache thrashes.
	stalledGrowth = 0.45
	// hopefulGrowth is what an arm is then expected to keep up, all the way to the collapse.
	hopefulGrowth = 0.9
	// widestSpan is the ratio of two loads beyond which their growth says too little of what lies between them.
	widestSpan = 32
	// overloadedBelow is the share of its rate that an open loop completes once it has passed the server's capacity.
	overloadedBelow = 0.8
)

// A forecast is what a deferred point is predicted to measure. It errs high, and is never stored as a result.
type forecast struct{ interactivity, throughput float64 }

func growth(below, above *rung) float64 {
	return math.Log(above.summary.ThroughputPerGPU/below.summary.ThroughputPerGPU) / math.Log(above.level/below.level)
}

// isIrregular reports whether two neighbouring points of an arm are unlike those of a steady server.
func isIrregular(below, above *rung) bool {
	if below.isOpenLoop() { // its throughput follows its load, so only its users' speed tells
		return above.summary.Interactivity > below.summary.Interactivity
	}
	return growth(below, above) < 0 || growth(below, above) > 1
}

// predict returns the forecast for a level between two measured points.
func predict(level float64, below, above *rung) forecast {
	low, high := below.summary, above.summary
	ratio := level / below.level
	if below.isOpenLoop() {
		// Users slow down little until the capacity is near, and that may be anywhere.
		f := forecast{max(low.Interactivity, high.Interactivity), ratio * low.ThroughputPerGPU}
		if low.RequestRate > 0 && low.RequestRate < overloadedBelow*below.runs[0].Point.Rate {
			f.throughput = max(low.ThroughputPerGPU, high.ThroughputPerGPU)
		}
		return f
	}

	// The time per token is taken as linear in concurrency. A real server's is mostly concave.
	share := (level - below.level) / (above.level - below.level)
	between := func(low, high float64) float64 { return low + share*(high-low) }
	f := forecast{
		interactivity: 1 / between(1/low.Interactivity, 1/high.Interactivity),
		throughput:    level / between(below.level/low.ThroughputPerGPU, above.level/high.ThroughputPerGPU),
	}
	if growth(below, above) < stalledGrowth || above.level > widestSpan*below.level {
		f.interactivity = max(f.interactivity, low.Interactivity*math.Pow(ratio, hopefulGrowth-1))
		f.throughput = max(f.throughput, low.ThroughputPerGPU*math.Pow(ratio, hopefulGrowth))
	}
	return f
}

// gainOver returns the factor by which the forecast beats a measurement on its better axis.
func (f forecast) gainOver(s job.Summary) float64 {
	return max(f.interactivity/s.Interactivity, f.throughput/s.ThroughputPerGPU)
}
