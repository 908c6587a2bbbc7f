package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"gpusweep/internal/retry"
)

// failoverDelay is about how long a request goes unanswered before a copy of it is sent, and then each further copy.
const failoverDelay = time.Second

// Call makes the request. Any error may pass, so the caller tries again.
func (m Method[Request, Reply]) Call(ctx context.Context, c *Conn, request Request) (Reply, error) {
	var answer envelope[Reply]
	data, err := json.Marshal(request)
	if err != nil {
		return answer.Reply, fmt.Errorf("encoding a %s request: %w", m.name, err)
	}
	if err := c.checkConnected(); err != nil {
		return answer.Reply, err
	}
	pending := &call{
		conn:    c,
		subject: func(to string) string { return m.subject(c.id, to) },
		header:  nats.Header{protocolHeader: {strconv.Itoa(Protocol)}, requestIDHeader: {rand.Text()}},
		data:    data,
	}
	reply, err := pending.await(ctx)
	if err != nil {
		return answer.Reply, fmt.Errorf("no orchestrator answered: %w", err)
	}
	err = json.Unmarshal(reply, &answer)
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		c.prefer(toAny) // another may be better off
		return answer.Reply, err
	}
	c.prefer(answer.From)
	return answer.Reply, nil
}

// A call is one request, which may have to be copied to another orchestrator.
//
// An agent keeps to one orchestrator for as long as that answers, because NATS would go
// on giving a frozen one its share of the requests for minutes. While an answer is late,
// the agent sends copies to any orchestrator. One that has the request already, or is at
// its limit, drops the copy, so that a slow database does not pile requests up.
type call struct {
	conn    *Conn
	subject func(to string) string
	header  nats.Header
	data    []byte
}

// await sends the request, and returns the first reply to it or to any copy of it.
func (c *call) await(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	replies := make(chan []byte, 1)
	deliver := func(reply []byte) {
		select {
		case replies <- reply:
		default: // another was first
		}
	}
	failed := make(chan error, 1)
	go func() {
		reply, err := c.sendToPreferred(ctx)
		if err != nil {
			failed <- err
			return
		}
		deliver(reply)
	}()
	for {
		select {
		case reply := <-replies:
			return reply, nil
		case err := <-failed:
			return nil, err
		case <-time.After(retry.Jitter(failoverDelay)):
			go func() {
				if reply, err := c.send(ctx, toAnyIdle); err == nil {
					deliver(reply)
				}
			}()
		}
	}
}

func (c *call) sendToPreferred(ctx context.Context) ([]byte, error) {
	reply, err := c.send(ctx, c.conn.preference())
	if errors.Is(err, nats.ErrNoResponders) { // it has stopped
		return c.send(ctx, toAny)
	}
	return reply, err
}

func (c *call) send(ctx context.Context, to string) ([]byte, error) {
	msg := &nats.Msg{Subject: c.subject(to), Header: c.header, Data: c.data}
	reply, err := c.conn.nc.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}
