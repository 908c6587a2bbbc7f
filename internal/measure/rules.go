package measure

import (
	"errors"
	"math"

	"gpusweep/internal/job"
)

// The tolerances of Check.
const (
	// Prompts may be this much shorter or longer than asked, on average. A chat
	// template adds to every message, and to a short prompt up to templateTokens.
	inputShortfall = 0.05
	inputExcess    = 0.10
	templateTokens = 128
	// Replies may differ by this much. Speculation can overshoot by a few tokens.
	outputSlack     = 0.02
	overshootTokens = 4

	// maxHitRate allows for counters that a server does not update at the same moment.
	maxHitRate = 1.05
	// maxTokensPerGPUSecond is thousands of times what any GPU does, cached tokens included.
	maxTokensPerGPUSecond = 1e10

	// acceptanceSlack allows for the steps that a reply's end cuts short.
	acceptanceSlack = 0.05
	// maxOverstatedShare of the replies may have tokens that did not follow the first chunk.
	maxOverstatedShare = 0.2
)

// askGateway ends the warnings about tokens that came too close together.
const askGateway = "does a gateway hold the stream?"

// A checker applies the rules to one result. It keeps the first error.
type checker struct {
	*Notes
	evidence evidence
	err      error
}

func (c *checker) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// differs flags a result whose figures are those of some other work than was asked for.
func (c *checker) differs(format string, args ...any) {
	c.evidence.work.Differs = true
	c.Warn(format, args...)
}

func (c *checker) counts() {
	c.fail(c.evidence.badCounts)
	work := c.evidence.work
	if mean := work.Input.Actual; mean < 0 || mean > maxRequestTokens {
		c.fail(invalidf("it has %g prompt tokens a request", mean))
	}
	if mean := work.Output.Actual; mean < 0 || mean > maxRequestTokens {
		c.fail(invalidf("it has %g output tokens a request", mean))
	}
}

func (c *checker) requests() {
	work := c.evidence.work
	sent := work.Completed + work.Failed + work.Unanswered
	if c.evidence.point.Scenario == job.FixedSeqLen {
		c.fail(CheckFailures(work.Failed+work.Unanswered, sent, MaxFailedFixed, c.evidence.lastFailure))
	} else {
		// AgentX counts a request that never ends as neither a success nor an error.
		c.fail(CheckFailures(work.Failed, work.Completed+work.Failed, MaxFailedAgentic, c.evidence.lastFailure))
	}
	if work.Completed == 0 {
		c.fail(errors.New("no request completed in the measured phase"))
	}
	if work.Unanswered > 0 {
		c.differs("the server never answered %d of %d requests, so the load was lighter than asked for",
			work.Unanswered, sent)
	}
	if work.Failed > 0 {
		// Within InferenceX's limits, failures leave a run sound.
		c.Remark("%d of %d requests were refused or failed, and the figures leave them out; the last was %.200v",
			work.Failed, sent, c.evidence.lastFailure)
	}
	if usual := c.evidence.usualRequests; float64(sent) < (1-MaxFailedFixed)*float64(usual) {
		c.differs("the script accounts for %d requests where %d are usual", sent, usual)
	}
}

func (c *checker) lengths() {
	slack := c.evidence.lengthSlack
	input := c.evidence.work.Input
	if outside(input, inputShortfall+slack, inputExcess+slack, templateTokens) {
		c.differs("the server counted %.0f prompt tokens a request, and %.0f were asked for", input.Actual, input.Asked)
	}
	output := c.evidence.work.Output
	if outside(output, outputSlack+slack, outputSlack+slack, overshootTokens) {
		c.differs("the server generated %.0f output tokens a request, and %.0f were asked for",
			output.Actual, output.Asked)
	}
}

// outside reports whether the actual length is short of the one asked for by
// over one share, or longer by over another share and some tokens.
func outside(l job.Lengths, shortfall, excess, extraTokens float64) bool {
	if l.Asked == 0 || l.Actual == 0 {
		return false
	}
	return l.Actual < l.Asked*(1-shortfall) || l.Actual > l.Asked*(1+excess)+extraTokens
}

func (c *checker) headlines(s job.Summary) {
	gpus := divisionOf(c.evidence.point)
	switch {
	case !(s.ThroughputPerGPU > 0 && s.ThroughputPerGPU < maxTokensPerGPUSecond):
		c.fail(invalidf("it has a throughput of %g tokens/s per GPU", s.ThroughputPerGPU))
	case !(s.OutputPerGPU > 0 && s.OutputPerGPU*gpus.output <= s.ThroughputPerGPU*gpus.total):
		c.fail(invalidf("it has an output throughput of %g tokens/s per GPU, of %g in all",
			s.OutputPerGPU, s.ThroughputPerGPU))
	case s.TTFT < 0:
		c.fail(invalidf("it has a median TTFT of %g s", s.TTFT))
	case s.ITL < 0 || s.Interactivity < 0:
		c.fail(invalidf("it has a median ITL of %g s and an interactivity of %g", s.ITL, s.Interactivity))
	}
}

func (c *checker) serverFigures(m *ServerMetrics) {
	c.hitRate("a cache hit rate", m.Cache.OverallHitRate)
	c.hitRate("a GPU cache hit rate", m.Cache.GPUHitRate)
	c.hitRate("an external cache hit rate", m.Cache.ExternalHitRate)
	if orZero(m.Tokens.Prompt) < 0 || orZero(m.Tokens.Generation) < 0 {
		c.fail(invalidf("the server's counters of prompt and output tokens changed by %v and %v; did a worker restart?",
			orZero(m.Tokens.Prompt), orZero(m.Tokens.Generation)))
	}
}

func (c *checker) hitRate(name string, rate *Number) {
	if share := orZero(rate); share < 0 || share > maxHitRate {
		c.fail(invalidf("it has %s of %.0f%%", name, float64(100*share)))
	}
}

func (c *checker) acceptance() {
	asked := c.evidence.askedAcceptance
	shown := c.evidence.shownAcceptance
	if asked > 0 && shown > 0 && math.Abs(shown/asked-1) > acceptanceSlack {
		c.Warn("the server accepted %.2f tokens a step, not the %.2f that it was told to", shown, asked)
	}
}

// earlyTokens flags replies with tokens that were bundled into the first chunk, held back with it, or never streamed.
func (c *checker) earlyTokens() {
	o := c.evidence.overstated
	if float64(o.replies) > maxOverstatedShare*float64(c.evidence.work.Completed) {
		c.differs("interactivity is overstated: in %d of %d replies, about %.0f%% of the tokens "+
			"came at once with the first or were never streamed; "+askGateway,
			o.replies, c.evidence.work.Completed, 100*o.early/o.tokens)
	}
}

// silentEnding flags replies that went on well after their last content. It
// needs only a result's statistics, so it also covers AIPerf and scripts.
func (c *checker) silentEnding(m *RequestMetrics) {
	const (
		leastRatio   = 1.2
		leastSeconds = 0.25 // anything shorter may be the server's time to close the stream
	)
	toLastContent := m.Latency.ITL.median()
	toEnd := m.Latency.FullITL.median()
	silentSeconds := (toEnd - toLastContent) * m.Tokens.Output.median()
	if toLastContent > 0 && toEnd > leastRatio*toLastContent && silentSeconds > leastSeconds {
		c.Warn("interactivity is overstated: replies went on after their last content, "+
			"and give %.0f tokens/s per user to their end, not %.0f", 1/toEnd, 1/toLastContent)
	}
}

// duration flags an agentic run that ended early.
func (c *checker) duration() {
	// The last requests of a full run can be this long before its end, if every conversation is waiting.
	const idleSeconds = 60
	seconds, asked := c.evidence.seconds, float64(c.evidence.point.Duration)
	if seconds > 0 && seconds < 0.9*asked-idleSeconds {
		c.differs("requests were completed for %.0f s, and %.0f s were asked for", seconds, asked)
	}
}

// concurrency flags a script that says that it ran another concurrency than its point's.
func (c *checker) concurrency(actual int) {
	if asked := c.evidence.point.Conc; actual != 0 && asked != 0 && actual != asked {
		c.differs("the script ran a concurrency of %d, and %d was asked for", actual, asked)
	}
}

// noSharedPrefix flags cache hits on prompts that have only a chat template in common.
func (c *checker) noSharedPrefix(hitRate *Number) {
	const leastRate = 0.05
	rate := float64(orZero(hitRate))
	if rate > leastRate && rate*c.evidence.work.Input.Actual > templateTokens {
		c.differs("the server found %.0f%% of the prompts' tokens in its cache, though they share no prefix", 100*rate)
	}
}
