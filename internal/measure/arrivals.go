package measure

import (
	"slices"

	"gpusweep/internal/job"
)

// Timing says when a measured phase's requests were due and sent, in seconds from its start.
type Timing struct {
	// Open is set if requests arrived however many were in flight.
	Open bool
	// Scheduled is how long the arrivals were meant to last, or 0 if all were due at once.
	Scheduled float64
	// Sending is the time of the last send, and Elapsed that of the last end.
	Sending, Elapsed float64
}

// Duration is the time to take a phase's throughput over.
//
// In an open loop that is not all of the time elapsed, since the server is partly idle while requests build up and
// drain. A server that keeps up does its work in as long as the work takes to arrive. One that does
// not needs more by as much as the latency has grown meanwhile. Where the requests took longer
// than their arrivals lasted, there was no steady state to go by.
func (t Timing) Duration(seen Observed) float64 {
	records := successes(seen.Records)
	if !t.Open || seen.CutOff > 0 || len(records) == 0 || medianOf(records, fullTime) > t.Scheduled {
		return t.Elapsed
	}
	slices.SortFunc(records, byStart)
	arriving := max(t.Scheduled, records[len(records)-1].Start.Sub(records[0].Start).Seconds())
	return min(arriving*(1+max(latencyGrowth(records), 0)), max(t.Elapsed, t.Scheduled))
}

// latencyGrowth is the seconds that latency grew by in each second, from the first quarter of some sorted
// requests to the last. It is that of a reply of the mean length, so that the lengths add no noise.
func latencyGrowth(records []Record) float64 {
	quarter := (len(records) + 3) / 4
	laterTokens := total(records, outputTokens)/float64(len(records)) - 1
	latency := func(part []Record) float64 {
		ttft := medianOf(part, func(r *Record) float64 { return r.TTFT })
		return ttft + laterTokens*medianOf(part, func(r *Record) float64 { return r.perToken(r.E2EL) })
	}
	early, late := records[:quarter], records[len(records)-quarter:]
	apart := late[quarter/2].Start.Sub(early[quarter/2].Start).Seconds()
	if apart <= 0 {
		return 0
	}
	return (latency(late) - latency(early)) / apart
}

func fullTime(r *Record) float64 { return r.Full }

// medianOf is the median of a quantity over the records that have it, or 0.
func medianOf(records []Record, quantity func(*Record) float64) float64 {
	values := sample(records, quantity)
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return percentile(values, 50)
}

// The tolerances of JudgeArrivals.
const (
	// leastRateShare of a rate counts as reaching it.
	leastRateShare = 0.9
	// A request that goes out this many seconds late would show in the latencies of a fast server.
	maxSendWait = 0.1
)

// JudgeArrivals says how far a run of the built-in client kept to the times at which its requests were due.
func (f *Fixed) JudgeArrivals(seen Observed, t Timing) {
	records := successes(seen.Records)
	if len(records) == 0 || t.Scheduled == 0 && !t.Open {
		return
	}
	waits := make([]float64, len(records))
	for i := range records {
		waits[i] = records[i].SendWait
	}
	slices.Sort(waits)
	wait := percentile(waits, 99)
	f.Run.SendWait = Number(wait)

	work := f.evidence.work
	sent := float64(work.Completed + work.Failed + work.Unanswered + work.CutOff)
	if !t.Open {
		// InferenceX's recipes set rates that their lanes cannot carry, so that is no reason to doubt a result.
		if wait > maxSendWait && t.Scheduled < leastRateShare*t.Sending {
			f.Remark("the rate of %v requests a second was not reached: at a concurrency of %d, %.3g were completed "+
				"a second, and requests waited up to %.1f s for a lane, which the latencies leave out",
				f.Run.RequestRate, f.Conc, f.served.rate, waits[len(waits)-1])
		}
		return
	}
	if wait > maxSendWait {
		f.Warn("the client fell behind its rate: 1%% of the requests went out over %.2f s late, "+
			"and the latencies include that wait", wait)
	}
	switch latency := medianOf(records, fullTime); {
	case work.CutOff > 0:
		f.Differs(job.RateNotReached+": %d requests were still unfinished long after the last was sent, "+
			"and the figures leave them out", work.CutOff)
	case t.Scheduled > 0 && t.Scheduled < leastRateShare*f.evidence.seconds:
		f.Warn(job.RateNotReached+": %.3g requests a second were due, and %.3g were completed; a request took "+
			"%.3g s, and arrivals lasted %.3g s", sent/t.Scheduled, f.served.rate, latency, t.Scheduled)
	case latency > t.Scheduled/2:
		f.Warn("the run was too short for a steady rate: a request took %.3g s, and arrivals lasted %.3g s",
			latency, t.Scheduled)
	}
}

// served counts a run's requests over its duration.
type served struct {
	rate, inFlight float64
	// goodput is nil if the point has no limits.
	goodput *float64
}

func servedOf(p job.Point, records []Record, seconds float64) served {
	if seconds <= 0 {
		return served{}
	}
	var s served
	var completed, good float64
	limits, err := job.ParseLimits(p.Goodput)
	for i := range records {
		r := &records[i]
		if r.Warmup {
			continue
		}
		s.inFlight += r.Full / seconds
		if r.Error == nil {
			completed++
		}
		if r.meets(limits) {
			good++
		}
	}
	s.rate = completed / seconds
	if err == nil {
		s.goodput = new(good / seconds)
	}
	return s
}

// meets reports whether a request succeeded within every limit.
func (r *Record) meets(limits job.Limits) bool {
	ttft, e2el := r.TTFT, r.E2EL
	if ttft == 0 { // the reply was empty, so its end was all that its user waited for
		ttft, e2el = r.Full, r.Full
	}
	return r.Error == nil &&
		(limits.TTFT == 0 || ttft <= limits.TTFT.Seconds()) &&
		(limits.TPOT == 0 || r.perToken(r.E2EL) <= limits.TPOT.Seconds()) &&
		(limits.E2EL == 0 || e2el <= limits.E2EL.Seconds())
}
