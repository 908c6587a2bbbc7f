package gang

import (
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// DefaultCorpus returns the traces that InferenceX replays for a model. Models whose context is a
// million tokens get them whole, and the others get them without the requests above 256,000 tokens.
func DefaultCorpus(p job.Point) string {
	const whole = "semianalysisai/cc-traces-weka-062126"
	for _, prefix := range []string{"dsv4", "glm5.2", "minimaxm3", "kimik3"} {
		if strings.HasPrefix(p.ModelPrefix, prefix) {
			return whole
		}
	}
	return whole + "-256k"
}

// Requests says how many requests a fixed-length load sends, and how fast, at any concurrency.
type Requests struct {
	WarmupPerLane   int
	MeasuredPerLane int
	// MinMeasured is the fewest requests to measure, whatever the concurrency.
	MinMeasured int
	// WarmupRate and Rate are in requests a second, where 0 means no limit.
	WarmupRate, Rate float64
	// RangeRatio is the shortest length, as a share of the stated one.
	RangeRatio float64
}

// DefaultRequests is what InferenceX's fixed-length clients send, unless a recipe says otherwise.
var DefaultRequests = Requests{WarmupPerLane: 2, MeasuredPerLane: 10, RangeRatio: 0.8}

// At returns the load at one concurrency.
func (r Requests) At(conc int) plan.FixedLoad {
	return plan.FixedLoad{
		Requests:   max(r.MeasuredPerLane*conc, r.MinMeasured),
		Warmup:     new(r.WarmupPerLane * conc),
		RangeRatio: new(r.RangeRatio),
		Rate:       r.Rate,
		WarmupRate: r.WarmupRate,
	}
}
