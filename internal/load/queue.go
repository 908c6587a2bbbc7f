package load

import (
	"errors"
	"io"
	"time"

	"gpusweep/internal/load/workload"
)

// An order is a request that is yet to be sent.
type order struct {
	workload.Request
	// number counts the run's requests from 1, and pass its rounds of a workload from 0.
	number, pass int
	// key decides the text of a prompt that has only a length.
	key uint64
	// hitBlocks of its blocks would be found in an unlimited cache.
	hitBlocks int
	// released is when the turn before it ended, if it had to wait for that.
	released time.Duration
}

// A feed returns a load's next request, or io.EOF.
type feed func() (*order, error)

type conversation struct {
	session int64
	pass    int
}

func (o *order) conversation() conversation { return conversation{o.Session, o.pass} }

// maxHeld bounds the memory that turns take while they wait.
const maxHeld = 20_000

// A queue hands out a feed's requests in order, but holds each turn of a conversation
// back until the one before it has ended. Other requests go in its place meanwhile.
type queue struct {
	feed feed
	// left is how many more may be taken from the feed.
	left int
	// ahead is the feed's next request, or nil at its end.
	ahead *order

	// later has an entry for each conversation under way, with its turns that have been read.
	// It is nil if turns go at their recorded times, whatever has become of earlier ones.
	later map[conversation][]*order
	held  int
	ready []*order
}

func (q *queue) readAhead() (err error) {
	q.ahead, err = q.feed()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// hasMore reports whether next is worth calling before another request has ended.
func (q *queue) hasMore() bool {
	return len(q.ready) > 0 || q.ahead != nil && q.left > 0 && q.held < maxHeld
}

// next returns the request to send now, or nil if there is none.
func (q *queue) next() (*order, error) {
	if len(q.ready) > 0 {
		o := q.ready[0]
		q.ready = q.ready[1:]
		return o, nil
	}
	for q.hasMore() {
		o := q.ahead
		q.left--
		if err := q.readAhead(); err != nil {
			return nil, err
		}
		if o.Session == 0 || q.later == nil {
			return o, nil
		}
		turns, underWay := q.later[o.conversation()]
		if !underWay {
			q.later[o.conversation()] = nil
			return o, nil
		}
		q.later[o.conversation()] = append(turns, o)
		q.held++
	}
	return nil, nil
}

// finish releases the turn that follows one that has ended.
func (q *queue) finish(o *order, now time.Duration) {
	turns := q.later[o.conversation()]
	if len(turns) == 0 {
		delete(q.later, o.conversation())
		return
	}
	turns[0].released = now
	q.ready = append(q.ready, turns[0])
	q.later[o.conversation()] = turns[1:]
	q.held--
}
