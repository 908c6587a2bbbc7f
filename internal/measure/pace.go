package measure

import "slices"

// These tell a stream that a gateway held back from a fast one. Times are in seconds.
const (
	// A gap of this length between two chunks ends a reply's opening.
	openingGap = 1e-3
	// No engine takes a step in less than instantGap, so chunks that close together had been waiting somewhere.
	instantGap = 50e-6
	// A shorter wait for the first token than shortestHold may be no more than the client's wait for a CPU.
	shortestHold = 0.03
	// An opening was also held if its chunks came this many times as fast as those of the whole reply.
	burstFactor = 10
	// A slow gateway passes on a whole held reply with gaps of up to relayGap. A tiny model can be as fast, so
	// such a reply counts only if it followed a wait of longHold, which was also holdFactor times its own length.
	relayGap   = 4e-4
	longHold   = 0.25
	holdFactor = 25
)

// Pace describes the gaps between a reply's chunks. Its opening is the chunks that closely followed the first.
type Pace struct {
	Gaps           int     `json:"gaps"`
	OpeningGaps    int     `json:"opening_gaps,omitempty"`
	OpeningSeconds float64 `json:"opening_seconds,omitempty"`
}

// Add counts the time from one chunk of content to the next.
func (p *Pace) Add(seconds float64) {
	if p.OpeningGaps == p.Gaps && seconds < openingGap {
		p.OpeningGaps++
		p.OpeningSeconds += seconds
	}
	p.Gaps++
}

// mostlySilent reports whether no reply was being streamed for most of a run. If
// some were, then a long wait for the first token may have been spent in a queue behind them.
func mostlySilent(records []Record) bool {
	const maxStreamingShare = 0.25
	if len(records) == 0 {
		return false
	}
	run := slices.MaxFunc(records, byEnd).End.Sub(slices.MinFunc(records, byStart).Start)
	streaming := total(records, func(r *Record) float64 { return r.E2EL - r.TTFT })
	return streaming < maxStreamingShare*run.Seconds()
}

// heldTokens estimates how many of a reply's tokens had been made when its first chunk arrived, and came
// in the chunks just behind it. Batches later in the reply do not matter, since they only move time between gaps.
func (r *Record) heldTokens(inSilentRun bool) float64 {
	p := r.Pace
	if p.OpeningGaps == 0 || r.TTFT < shortestHold {
		return 0
	}
	opening := p.OpeningSeconds / float64(p.OpeningGaps)
	streaming := r.E2EL - r.TTFT
	whole := streaming / float64(p.Gaps)
	perChunk := float64(r.OutputTokens) / float64(p.Gaps+1)
	switch {
	case inSilentRun && whole < relayGap && r.TTFT >= max(longHold, holdFactor*streaming):
		return perChunk * float64(p.Gaps)
	case opening <= max(instantGap, whole/burstFactor):
		return perChunk * float64(p.OpeningGaps)
	}
	return 0
}
