// Package measure reduces a run's requests and server metrics to a job.Measurement, and checks that the work done
// was the work asked for. Beside its typed figures, a measurement has the same result in one of InferenceX's two
// forms, agentic or fixed-length, which is only stored and exported.
package measure

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// A Result is what any driver made of a run: an *Aggregate or a *Fixed.
type Result interface {
	// Summary returns the figures that tables and charts show.
	Summary() job.Summary
	// SetPower adds the energy figures, given each GPU's samples, or says why they are invalid.
	SetPower(gpus [][]PowerSample) error
	// Warn flags the result.
	Warn(format string, args ...any)

	notes() *Notes
	latency() job.Latency
	// check runs the checks that only this form of result has the figures for.
	check(*checker)
	// metrics returns the result in InferenceX's form.
	metrics() (json.RawMessage, error)
}

// Common is what results of both forms have.
type Common struct {
	Notes
	*Power

	span   span
	served served
}

// summary returns the headline figures of a result with some throughputs and latencies.
func (c *Common) summary(perGPU, outputPerGPU float64, latency job.Latency) job.Summary {
	s := job.Summary{
		ThroughputPerGPU: perGPU,
		OutputPerGPU:     outputPerGPU,
		Interactivity:    latency.Interactivity.P50,
		TTFT:             latency.TTFT.P50,
		ITL:              latency.TPOT.P50,
		Requests:         c.evidence.work.Completed,
		RequestRate:      c.served.rate,
		InFlight:         c.served.inFlight,
		Goodput:          c.served.goodput,
		Work:             c.work,
	}
	if c.Run != nil {
		for _, remark := range c.Run.Remarks {
			s.Remarks = append(s.Remarks, strings.ReplaceAll(remark, "\x00", "")) // Postgres cannot store that
		}
	}
	if c.Power != nil {
		s.JoulesPerToken = c.PerOutputToken
	}
	return s
}

// Notes are what a result says beside its figures.
type Notes struct {
	Warnings []string `json:"warnings,omitempty" doc:"Reasons to doubt the figures"`
	Run      *RunInfo `json:"gpusweep,omitempty" doc:"How the built-in client made the load, if it did"`

	evidence evidence
	// work is set by Check.
	work *job.WorkDone
}

// RunInfo says how the built-in client made the load, so that its result cannot pass for an official one.
type RunInfo struct {
	Driver           job.Driver    `json:"driver" doc:"What made the load"`
	Duration         Number        `json:"duration_seconds" doc:"How long the measured phase was set to last"`
	Warmup           int           `json:"warmup_requests_per_lane" doc:"How many requests each lane sent before measuring"`
	RequestRate      Number        `json:"request_rate,omitempty" doc:"How many requests were due each second, if that was set"`
	RateReached      Number        `json:"request_rate_reached,omitempty" doc:"How many requests were completed each second"`
	InFlight         Number        `json:"mean_in_flight,omitempty" doc:"The mean number of requests in flight"`
	Goodput          *Number       `json:"goodput,omitempty" doc:"Requests a second that met every one of the point's limits"`
	SendWait         Number        `json:"p99_send_wait_seconds,omitempty" doc:"How long after it was due a request went out, at the 99th percentile"`
	Workload         *WorkloadInfo `json:"workload,omitempty" doc:"What was sent of the user's workload file"`
	Calibrated       bool          `json:"calibrated" doc:"The prompts' lengths were calibrated against the server's tokenizer"`
	ContextOverflows int           `json:"context_overflows" doc:"How many requests overflowed the model's context"`
	AcceptanceLength Number        `json:"acceptance_length,omitempty" doc:"The tokens per speculative step that the server showed"`
	Work             *job.WorkDone `json:"work,omitempty" doc:"What the load asked for, beside what the server did"`
	Remarks          []string      `json:"remarks,omitempty" doc:"What went wrong in the run, and is no reason to doubt the figures"`
}

// WorkloadInfo says what a run sent of a workload file.
type WorkloadInfo struct {
	Format  string `json:"format" doc:"The file's format"`
	Passes  int    `json:"passes" doc:"How many rounds of the file were begun"`
	LeftOut int    `json:"rows_left_out" doc:"How many of the rows that were read could not be sent"`
}

func (n *Notes) notes() *Notes { return n }

// NotesOf returns what a result says beside its figures.
func NotesOf(r Result) *Notes { return r.notes() }

// Differs flags a result whose figures are those of some other work than was asked for.
func (n *Notes) Differs(format string, args ...any) {
	n.evidence.work.Differs = true
	n.Warn(format, args...)
}

// Warn flags the result, unless it has the same warning already.
func (n *Notes) Warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if !slices.Contains(n.Warnings, warning) {
		n.Warnings = append(n.Warnings, warning)
	}
}

// Remark says something of the built-in client's run without flagging the result, unless it is said already.
func (n *Notes) Remark(format string, args ...any) {
	remark := fmt.Sprintf(format, args...)
	if n.Run != nil && !slices.Contains(n.Run.Remarks, remark) {
		n.Run.Remarks = append(n.Run.Remarks, remark)
	}
}

// ExpectAcceptance gives Check the synthetic acceptance length that the server was told to show, or 0.
func (n *Notes) ExpectAcceptance(length float64) { n.evidence.askedAcceptance = length }

// Check decides whether the work done was the work asked for. It returns an
// error if too many requests failed, or if a figure cannot be true. It flags a
// result whose figures are true of some other work. It may be called again.
func Check(r Result) error {
	notes := r.notes()
	c := &checker{Notes: notes, evidence: notes.evidence}
	c.counts()
	c.requests()
	c.lengths()
	summary := r.Summary()
	c.headlines(summary)
	c.throughput(summary)
	c.speed(summary)
	c.earlyTokens()
	c.acceptance()
	r.check(c)

	notes.work = &c.evidence.work
	if notes.Run != nil {
		notes.Run.Work = notes.work
		notes.Run.RateReached = Number(summary.RequestRate)
		notes.Run.InFlight = Number(summary.InFlight)
		notes.Run.Goodput = (*Number)(summary.Goodput)
	}
	return c.err
}

// Measure checks a result, and returns it as an attempt reports it. Every driver's result takes this way.
func Measure(r Result) (job.Measurement, error) {
	if err := Check(r); err != nil {
		return job.Measurement{}, err
	}
	metrics, err := r.metrics()
	if err != nil {
		return job.Measurement{}, invalidf("it cannot be written as JSON: %w", err)
	}
	m := job.Measurement{Summary: r.Summary(), Latency: r.latency(), Warnings: r.notes().Warnings, Metrics: metrics}
	return m, nil
}

// invalidf describes a result that cannot be true or cannot be read. A failure
// signature knows its first words, and holds it against the config and not the node.
func invalidf(format string, args ...any) error {
	return fmt.Errorf("the result is not valid: "+format, args...)
}

// The shares of its measured requests that may fail in a run, as InferenceX has them.
const (
	MaxFailedAgentic = 0.10
	MaxFailedFixed   = 0.05
)

// CheckFailures returns an error if over a share of the requests failed. last, if known, is the latest failure.
func CheckFailures(failed, requests int, maxShare float64, last *RequestError) error {
	if float64(failed) <= maxShare*float64(requests) {
		return nil
	}
	err := fmt.Errorf("%d of %d requests failed, over the limit of %.0f%%", failed, requests, 100*maxShare)
	if last != nil {
		return fmt.Errorf("%w; the last was %w", err, last)
	}
	return err
}

// evidence is what a driver can tell of a run beyond its figures. What it cannot tell stays zero.
type evidence struct {
	point job.Point
	work  job.WorkDone
	// lengthSlack widens the tolerance where the lengths asked for are known only roughly.
	lengthSlack float64
	// seconds is the duration that the throughputs are taken over.
	seconds float64
	// usualRequests is how many requests a script should have sent.
	usualRequests int

	badCounts   error
	lastFailure *RequestError
	overstated  overstatement

	askedAcceptance float64
	shownAcceptance float64
}

// evidenceOf gathers the evidence of a run whose requests are known. measured are its successes.
func evidenceOf(p job.Point, seen Observed, measured []Record) evidence {
	e := evidence{
		point:           p,
		overstated:      overstatementOf(measured),
		shownAcceptance: float64(seen.Server.AcceptanceLength()),
	}
	e.work = job.WorkDone{
		Completed: len(measured),
		CutOff:    seen.CutOff,
		Input:     meanLengths(measured, askedInput, inputTokens),
		Output:    meanLengths(measured, askedOutput, outputTokens),
	}
	for i := range seen.Records {
		r := &seen.Records[i]
		switch {
		case r.Warmup:
		case r.IsUnanswered():
			e.work.Unanswered++
			e.lastFailure = r.Error
		case r.Error != nil:
			e.work.Failed++
			e.lastFailure = r.Error
		case e.badCounts == nil:
			e.badCounts = r.CheckCounts()
		}
	}
	return e
}

func meanLengths(records []Record, asked, actual func(*Record) float64) job.Lengths {
	if len(records) == 0 {
		return job.Lengths{}
	}
	lengths := job.Lengths{Actual: round(total(records, actual)/float64(len(records)), 2)}
	if known := sample(records, asked); len(known) > 0 {
		mean, _ := moments(known)
		lengths.Asked = round(mean, 2)
	}
	return lengths
}
