package measure

import (
	"cmp"
	"math"

	"gpusweep/internal/job"
)

// How far the figures of one result may be from each other.
const (
	// throughputSlack is between a throughput and the tokens over the duration.
	throughputSlack = 0.05
	// speedSlack is between figures of speed that are averaged in different ways.
	speedSlack = 0.25
	// A closed loop keeps at least this share of its lanes busy on average, however long its last requests take.
	leastBusyShare = 0.25
)

// agree reports whether a figure is within some share of what the other figures make it.
func agree(stated, implied, slack float64) bool { return math.Abs(stated-implied) <= slack*implied }

// throughput refuses a result whose throughputs are not its own tokens over its own duration.
func (c *checker) throughput(s job.Summary) {
	work, seconds := c.evidence.work, c.evidence.seconds
	if seconds <= 0 || work.Output.Actual == 0 {
		return
	}
	compare := func(name string, stated, perRequest float64) {
		tokens := perRequest * float64(work.Completed)
		if !agree(stated, tokens/seconds, throughputSlack) {
			c.fail(invalidf("it has %s of %.6g tokens/s, but its %.0f tokens in %.6g s make %.6g",
				name, stated, tokens, seconds, tokens/seconds))
		}
	}
	gpus := divisionOf(c.evidence.point)
	compare("an output throughput", s.OutputPerGPU*gpus.output, work.Output.Actual)
	if work.Input.Actual > 0 {
		compare("a total throughput", s.ThroughputPerGPU*gpus.total, work.Input.Actual+work.Output.Actual)
	}
}

// speed flags an interactivity that is not that of an engine, or not that of the result's own time per token.
// It needs only the headline figures, so it also covers a driver that tells nothing of single requests.
func (c *checker) speed(s job.Summary) {
	switch {
	case s.Interactivity > 1/instantGap:
		if s.TTFT >= shortestHold && c.evidence.work.Output.Actual > leastEarlyTokens {
			c.differs("interactivity is overstated: no engine gives a user %.0f tokens/s; "+askGateway, s.Interactivity)
		}
	case s.Interactivity > 0 && s.ITL > 0 && !agree(s.Interactivity, 1/s.ITL, speedSlack):
		c.differs("the interactivity is %.0f tokens/s, but the time between tokens makes it %.0f",
			s.Interactivity, 1/s.ITL)
	}
}

// lanes holds a closed loop without pauses to Little's law: on average, the
// requests in flight are the time that all requests took, over the duration.
func (c *checker) lanes(lanes int, l job.Latency) {
	// A shorter run is mostly its start and its end.
	const shortestRun = 1.0
	work, seconds := c.evidence.work, c.evidence.seconds
	perRequest := cmp.Or(l.E2EL.Mean, l.E2EL.P50)
	if perRequest == 0 && l.TPOT.P50 > 0 {
		perRequest = l.TTFT.P50 + l.TPOT.P50*(work.Output.Actual-1)
	}
	if lanes == 0 || perRequest <= 0 || seconds < shortestRun {
		return
	}
	inFlight := float64(work.Completed) * perRequest / seconds
	if share := inFlight / float64(lanes); share < leastBusyShare || share > 1+speedSlack {
		c.differs("%d requests of %.3g s each in %.4g s are %.1f at once, and the concurrency is %d",
			work.Completed, perRequest, seconds, inFlight, lanes)
	}
}

// statistics holds the statistics of a fixed-length script against each other. Each rule needs figures
// that InferenceX's client writes, and passes a file without them.
func (c *checker) statistics(stats map[string]float64) {
	for _, metric := range []string{"ttft", "tpot", "e2el"} {
		// In any sample, the median is within a standard deviation of the mean.
		mean, median, std := stats["mean_"+metric], stats["median_"+metric], stats["std_"+metric]
		if mean > 0 && median > 0 && std > 0 && math.Abs(median-mean) > std+speedSlack*mean {
			c.differs("the median %s of %.3g s is not of the requests that have a mean of %.3g s",
				metric, median, mean)
		}
	}

	tokens := c.evidence.work.Output.Actual
	if tokens <= leastEarlyTokens {
		return
	}
	ttft, tpot, e2el := stats["mean_ttft"], stats["mean_tpot"], stats["mean_e2el"]
	if ttft > 0 && tpot > 0 && e2el > 0 && !agree(tpot*(tokens-1), e2el-ttft, speedSlack) {
		c.differs("a reply went on for %.3g s after its first token, but its %.0f tokens took %.3g s each",
			e2el-ttft, tokens, tpot)
	}

	// Where n chunks come at once, one gap in n has all the time, and their variance is n-1 times their mean squared.
	mean, median, std := stats["mean_itl"], stats["median_itl"], stats["std_itl"]
	if mean > 0 && median > 0 && median < instantGap {
		if held := std * std / (mean * mean); isEarly(held, tokens) {
			c.differs("interactivity is overstated: chunks came about %.0f at a time; "+askGateway, held+1)
		}
	}
}
