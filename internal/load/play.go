package load

import (
	"math"
	"time"

	"gpusweep/internal/load/trace"
)

// never is the due time of a stream that is waiting for something other than a timer.
const never = time.Duration(math.MaxInt64)

// treeIdleCap is the longest that one play goes with nothing in flight.
const treeIdleCap = 300 * time.Second

// A play is one pass of a lane through a trace.
type play struct {
	trace   *trace.Trace
	lane    int
	marker  string  // makes this play's prompts new to the server's cache
	origin  float64 // the recorded time that it started from
	streams []*stream

	inFlight   int
	lastFinish time.Duration
	// upNext is the stream to send next, or nil if none can be sent yet.
	upNext *stream
}

// A stream is a play's progress through one conversation.
type stream struct {
	*trace.Stream
	play *play

	done    int           // turns completed or skipped
	spawned bool          // the root has reached the turn that starts this stream
	busy    bool          // a turn is in flight
	due     time.Duration // when the next turn may be sent
	// unbarred lifts the joins and barriers of the next turn.
	unbarred bool
	prompt   trace.Prompt
}

func (s *stream) finished() bool { return s.done == len(s.Turns) }
func (s *stream) isRoot() bool   { return s == s.play.streams[0] }

// newPlay resumes every stream at its first request at or after origin.
func newPlay(t *trace.Trace, lane int, marker string, origin float64) *play {
	p := &play{trace: t, lane: lane, marker: marker, origin: origin}
	for i, recorded := range t.Streams {
		s := &stream{Stream: recorded, play: p}
		for !s.finished() && s.Turns[s.done].Start < origin {
			s.done++
		}
		s.spawned = i == 0 || s.done > 0 || s.Spawn.Anchor < p.streams[0].done
		p.streams = append(p.streams, s)
	}
	return p
}

// joining reports whether the stream's next turn awaits a child.
func (s *stream) joining() bool {
	if s.isRoot() {
		for _, child := range s.play.streams[1:] {
			if child.Spawn.Join == s.done && !child.finished() {
				return true
			}
		}
	}
	return false
}

// barred reports whether the stream's next turn must wait for another stream.
func (s *stream) barred() bool {
	if s.unbarred {
		return false
	}
	for _, b := range s.Turns[s.done].After {
		if s.play.streams[b.Stream].done < b.Turns {
			return true
		}
	}
	return s.joining()
}

// plan works out upNext. It must follow every change to the play.
func (p *play) plan() {
	p.upNext = nil
	var earliest *stream
	for _, s := range p.streams {
		if !s.spawned || s.busy || s.finished() {
			continue
		}
		if earliest == nil || s.recordedBefore(earliest) {
			earliest = s
		}
		if s.barred() {
			continue
		}
		if p.upNext == nil || s.dueBefore(p.upNext) {
			p.upNext = s
		}
	}
	if p.inFlight > 0 || earliest == nil {
		return
	}
	if p.upNext == nil {
		// A recording whose file order contradicts its times can make streams
		// wait for each other. The recorded order settles it.
		p.upNext = earliest
		earliest.unbarred = true
	}
	p.hasten(p.upNext.due - (p.lastFinish + treeIdleCap))
}

// dueBefore orders streams by when they are due, and then as they were recorded.
func (s *stream) dueBefore(other *stream) bool {
	if s.due != other.due {
		return s.due < other.due
	}
	return s.recordedBefore(other)
}

func (s *stream) recordedBefore(other *stream) bool {
	return s.Turns[s.done].Start < other.Turns[other.done].Start
}

// over reports whether nothing more will be sent.
func (p *play) over() bool { return p.inFlight == 0 && p.upNext == nil }

// hasten brings all timers forward equally, which keeps their order.
func (p *play) hasten(by time.Duration) {
	for _, s := range p.streams {
		s.due -= max(by, 0)
	}
}

// spawn starts the children of the root's current turn, as it is sent or as it completes.
func (p *play) spawn(onSend bool, after func(seconds float64) time.Duration) {
	for _, child := range p.streams[1:] {
		if !child.spawned && child.Spawn.Anchor == p.streams[0].done && child.Spawn.Overlaps == onSend {
			child.spawned = true
			child.due = after(child.Spawn.Offset)
		}
	}
}

// abandon ends a stream early. Children that the root has not spawned never will be.
func (s *stream) abandon() {
	s.done = len(s.Turns)
	if !s.isRoot() {
		return
	}
	for _, child := range s.play.streams {
		if !child.spawned {
			child.done = len(child.Turns)
		}
	}
}
