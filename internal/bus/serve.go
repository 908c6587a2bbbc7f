package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
)

// maxInProgress bounds the requests of one kind that an orchestrator works on at once.
const maxInProgress = 32

// A Handler answers one node's request.
type Handler[Request, Reply any] func(ctx context.Context, node string, request Request) (Reply, error)

// Serve answers requests from all nodes until the connection closes, sharing
// them with any other orchestrator. The node's name comes from the subject,
// which NATS can authorise, and never from the payload.
func (m Method[Request, Reply]) Serve(ctx context.Context, c *Conn, handle Handler[Request, Reply]) error {
	work := &inProgress{slots: make(chan struct{}, maxInProgress)}
	// The workers last, because a new goroutine would spend a tenth of a request's time on growing its stack.
	tasks := make(chan func(), maxInProgress)
	for range maxInProgress {
		go c.runTasks(tasks)
	}
	receive := func(msg *nats.Msg) {
		node, ok := sender(msg)
		if !ok {
			return
		}
		done := work.begin(msg.Header.Get(requestIDHeader))
		tasks <- func() {
			defer done()
			m.answer(ctx, c, node, msg, handle)
		}
	}
	receiveCopy := func(msg *nats.Msg) {
		if work.couldTake(msg.Header.Get(requestIDHeader)) {
			receive(msg)
		}
	}

	subscriptions := []struct {
		to, group string
		handler   nats.MsgHandler
	}{
		{toAny, "orchestrators", receive},
		{c.id, "", receive},
		{toAnyIdle, "orchestrators", receiveCopy},
	}
	for _, s := range subscriptions {
		if _, err := c.nc.QueueSubscribe(m.subject("*", s.to), s.group, s.handler); err != nil {
			return fmt.Errorf("subscribing to %s requests: %w", m.name, err)
		}
	}
	return nil
}

// runTasks works until the connection closes.
func (c *Conn) runTasks(tasks <-chan func()) {
	for {
		select {
		case <-c.closed:
			return
		case task := <-tasks:
			task()
		}
	}
}

// sender returns the node that sent a message. It reports false if the answer
// would go to some other node, since NATS does not check reply subjects.
func sender(msg *nats.Msg) (node string, ok bool) {
	token := strings.Split(msg.Subject, ".")[2]
	return nodeOf(token), strings.HasPrefix(msg.Reply, inbox(token)+".")
}

func (m Method[Request, Reply]) answer(
	ctx context.Context, c *Conn, node string, msg *nats.Msg, handle Handler[Request, Reply],
) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer := envelope[Reply]{From: c.id}
	request, err := decode[Request](msg)
	if err == nil {
		answer.Reply, err = handle(ctx, node, request)
	} else if c.Rejected != nil {
		c.Rejected(ctx, node, m.name, msg.Data, err)
	}
	if err != nil {
		answer.Error = err.Error()
	}
	replyErr := respond(msg, answer)
	// An agent of another release goes on asking until it is replaced, and Rejected has reported it.
	if (err != nil || replyErr != nil) && ctx.Err() == nil && !errors.Is(err, ErrProtocol) {
		slog.Warn("request failed", "method", m.name, "node", node, "cause", answer.Error, "reply", replyErr)
	}
}

func decode[Request any](msg *nats.Msg) (request Request, _ error) {
	if err := checkProtocol(msg.Header.Get(protocolHeader)); err != nil {
		return request, err
	}
	err := json.Unmarshal(msg.Data, &request)
	return request, err
}

func respond[Reply any](msg *nats.Msg, answer envelope[Reply]) error {
	data, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return msg.Respond(data)
}

// inProgress holds the requests of one kind that an orchestrator is working on.
type inProgress struct {
	slots chan struct{}
	ids   sync.Map
}

// begin waits for a free slot, and returns the function that frees it.
func (w *inProgress) begin(id string) (done func()) {
	w.ids.Store(id, true)
	w.slots <- struct{}{}
	return func() {
		w.ids.Delete(id)
		<-w.slots
	}
}

// couldTake reports whether a copy of a request would be new here, and be started at once.
func (w *inProgress) couldTake(id string) bool {
	_, known := w.ids.Load(id)
	return !known && len(w.slots) < cap(w.slots)
}
