package load

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/load/trace"
)

const (
	// systemIdleCap is the longest that a run goes with nothing in flight.
	systemIdleCap = 10 * time.Second
	maxPrimerLead = 10 * time.Second
)

// A phase is a part of a run. Each one drains before the next begins.
type phase string

const (
	priming   phase = "priming"   // refill the cache as it stood at each lane's start
	warming   phase = "warm-up"   // run on without delays, to build up cache pressure
	measuring phase = "measuring" // replay with the recorded delays
)

// A call is one request to send.
type call struct {
	stream *stream
	turn   int
	phase  phase
	due    time.Duration
}

func (c call) maxTokens() int {
	if c.phase != measuring {
		return 1
	}
	return max(c.stream.Turns[c.turn].Out, 1)
}

// A source returns at least n traces, or else the whole corpus.
type source func(n int) []*trace.Trace

// A schedule decides what to send and when. It does no I/O and reads no clock:
// times are offsets that the caller supplies, so tests run it in virtual time.
type schedule struct {
	corpus source
	runID  string
	cursor int // how many plays have begun; the corpus is taken in order, round and round
	lanes  []*play

	phase   phase
	primers []call // still to send, soonest first
	budget  []int  // warm-up requests left, by lane
	stop    time.Duration
	latest  time.Duration // the latest time passed to take

	inFlight   int
	lastFinish time.Duration
}

// newSchedule gives each lane a trace and begins priming at time 0.
func newSchedule(corpus source, lanes int, runID string) *schedule {
	s := &schedule{corpus: corpus, runID: runID, phase: priming, stop: never}
	// A stream's last turn before the lane's start is sent as long before the end of priming as it was recorded.
	var longest time.Duration
	for lane := range lanes {
		p := s.nextPlay(lane, func(t *trace.Trace) float64 { return startTime(t, lane) })
		s.lanes = append(s.lanes, p)
		for _, st := range p.streams {
			if st.done > 0 && !st.finished() {
				lead := min(seconds(p.origin-st.Turns[st.done-1].Start), maxPrimerLead)
				longest = max(longest, lead)
				s.primers = append(s.primers, call{stream: st, turn: st.done - 1, phase: priming, due: -lead})
			}
		}
	}
	for i := range s.primers {
		s.primers[i].due += longest
	}
	slices.SortStableFunc(s.primers, func(a, b call) int { return cmp.Compare(a.due, b.due) })
	return s
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// nextPlay begins the corpus's next trace on a lane, at the recorded time that origin chooses.
func (s *schedule) nextPlay(lane int, origin func(*trace.Trace) float64) *play {
	traces := s.corpus(s.cursor + 1)
	t := traces[s.cursor%len(traces)]
	pass := s.cursor / len(traces)
	s.cursor++
	sum := sha256.Sum256(fmt.Appendf(nil, "%s:%d:%d:%s", s.runID, pass, lane, t.ID))
	return newPlay(t, lane, fmt.Sprintf("%x", sum[:6]), origin(t))
}

func beginning(t *trace.Trace) float64 { return t.First }

// replan follows a change to a lane, and recycles the lane if it has drained.
func (s *schedule) replan(lane int, now time.Duration) {
	s.lanes[lane].plan()
	if !s.lanes[lane].over() {
		return
	}
	p := s.nextPlay(lane, beginning)
	p.lastFinish = now
	p.streams[0].due = s.after(now)(0)
	p.plan()
	s.lanes[lane] = p
}

// after returns the due time of a recorded delay that starts now.
func (s *schedule) after(now time.Duration) func(float64) time.Duration {
	return func(delay float64) time.Duration {
		if s.phase != measuring {
			return 0 // all equally due, so they go in recorded order
		}
		return now + seconds(max(delay, 0))
	}
}

// warm begins the warm-up.
func (s *schedule) warm(now time.Duration, requestsPerLane int) {
	s.phase = warming
	s.budget = slices.Repeat([]int{requestsPerLane}, len(s.lanes))
	for lane := range s.lanes {
		s.replan(lane, now)
	}
}

// measure begins the measured phase. Every stream goes back on its trace's
// clock, shifted so that the first request goes at once.
func (s *schedule) measure(now, duration time.Duration) {
	s.phase = measuring
	s.stop = now + duration
	s.lastFinish = now
	soonest := never
	for _, p := range s.lanes {
		for _, st := range p.streams {
			if !st.spawned || st.finished() {
				continue
			}
			st.due = seconds(max(st.Turns[st.done].Start-p.origin, 0))
			if !st.joining() {
				soonest = min(soonest, st.due)
			}
		}
	}
	for _, p := range s.lanes {
		for _, st := range p.streams {
			st.due = now + max(st.due-soonest, 0)
		}
		p.lastFinish = now
		p.plan()
	}
}

// wake returns when the next call is due, or never. If the whole run
// would be idle for too long, it first brings every lane forward.
func (s *schedule) wake() time.Duration {
	if s.phase == priming {
		if len(s.primers) == 0 {
			return never
		}
		return s.primers[0].due
	}
	soonest := never
	for _, p := range s.lanes {
		if s.canSend(p) {
			soonest = min(soonest, p.upNext.due)
		}
	}
	limit := s.lastFinish + systemIdleCap
	if s.inFlight == 0 && soonest != never && soonest > limit {
		for _, p := range s.lanes {
			p.hasten(soonest - limit)
		}
		soonest = limit
	}
	if max(soonest, s.latest) >= s.stop {
		return never
	}
	return soonest
}

func (s *schedule) canSend(p *play) bool {
	return p.upNext != nil && (s.phase != warming || s.budget[p.lane] > 0)
}

// drained reports whether the phase is over.
func (s *schedule) drained() bool { return s.inFlight == 0 && s.wake() == never }

// take returns the calls that are due, which are then in flight.
func (s *schedule) take(now time.Duration) (calls []call) {
	s.latest = now
	for len(s.primers) > 0 && s.primers[0].due <= now {
		calls = append(calls, s.primers[0])
		s.primers = s.primers[1:]
	}
	for _, p := range s.lanes {
		for now < s.stop && s.canSend(p) && p.upNext.due <= now {
			st := p.upNext
			due := max(st.due, p.lastFinish) // a join may outlast the timer
			calls = append(calls, call{stream: st, turn: st.done, phase: s.phase, due: due})
			st.busy = true
			st.unbarred = false
			p.inFlight++
			if s.phase == warming {
				s.budget[p.lane]--
			}
			if st.isRoot() {
				p.spawn(true, s.after(now))
			}
			p.plan()
		}
	}
	s.inFlight += len(calls)
	return calls
}

// finish records that a call has ended, well or badly. Only a context overflow
// ends its stream, since every later turn would overflow too.
func (s *schedule) finish(c call, now time.Duration, overflow bool) {
	s.inFlight--
	s.lastFinish = now
	st := c.stream
	p := st.play
	if c.phase != priming {
		if st.isRoot() {
			p.spawn(false, s.after(now))
		}
		st.busy = false
		st.done++
		if !st.finished() {
			st.due = s.after(now)(st.Turns[st.done].Start - st.Turns[c.turn].End)
		}
		p.inFlight--
		p.lastFinish = now
	}
	if overflow {
		st.abandon()
	}
	if st.finished() {
		st.prompt = trace.Prompt{}
	}
	if c.phase != priming {
		s.replan(p.lane, now)
	}
}
