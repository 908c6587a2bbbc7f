package measure

// These tell a stream that a gateway held back from a fast one. All but the last are in seconds.
const (
	// A gap of this length between two chunks ends a reply's opening.
	openingGap = 1e-3
	// No engine takes a step in less than instantGap, so chunks that close together had been waiting somewhere.
	instantGap = 50e-6
	// A shorter wait for the first token than shortestHold may be no more than the client's wait for a CPU.
	shortestHold = 0.03
	// An opening was also held if its chunks came this many times as fast as those of the whole reply.
	burstFactor = 10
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

// heldTokens estimates how many of a reply's tokens had been made when its first chunk arrived, and came
// in the chunks just behind it. Batches later in the reply do not matter, since they only move time between gaps.
func (r *Record) heldTokens() float64 {
	p := r.Pace
	if p.OpeningGaps == 0 || r.TTFT < shortestHold {
		return 0
	}
	opening := p.OpeningSeconds / float64(p.OpeningGaps)
	whole := (r.E2EL - r.TTFT) / float64(p.Gaps)
	if opening > max(instantGap, whole/burstFactor) {
		return 0
	}
	return float64(r.OutputTokens) * float64(p.OpeningGaps) / float64(p.Gaps+1)
}
