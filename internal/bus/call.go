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

const (
	// failoverDelay is about how long a request goes unanswered before another orchestrator is sought.
	failoverDelay = time.Second
	// standbyTimeout is how long the orchestrators have to say that they could take a copy.
	standbyTimeout = time.Second
)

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
		header:  nats.Header{versionHeader: {strconv.Itoa(Version)}, requestIDHeader: {rand.Text()}},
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
// on giving a frozen one its share of the requests for minutes. When an answer is late,
// the agent asks who could take a copy, and sends one to the first that says so. An
// orchestrator that has the request already, or is at its limit, keeps quiet. So a slow
// database, which slows all of them alike, does not also multiply their load.
type call struct {
	conn    *Conn
	subject func(to string) string
	header  nats.Header
	data    []byte
}

// An outcome is what came of one copy of a request.
type outcome struct {
	reply []byte
	err   error
}

// await sends the request, and returns the first reply to any copy of it.
func (c *call) await(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	outcomes := make(chan outcome)
	unanswered := 0
	start := func(send func(context.Context) ([]byte, error)) {
		unanswered++
		go func() {
			reply, err := send(ctx)
			select {
			case outcomes <- outcome{reply, err}:
			case <-ctx.Done():
			}
		}()
	}

	start(c.sendToPreferred)
	backoff := retry.Backoff{First: failoverDelay, Max: requestTimeout}
	late := time.After(backoff.Next())
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-late:
			start(c.sendToStandby)
			late = time.After(backoff.Next())
		case o := <-outcomes:
			unanswered--
			if o.err == nil || unanswered == 0 {
				return o.reply, o.err
			}
		}
	}
}

func (c *call) sendToPreferred(ctx context.Context) ([]byte, error) {
	reply, err := c.request(ctx, c.conn.preference(), c.data)
	if errors.Is(err, nats.ErrNoResponders) { // it has stopped
		return c.request(ctx, toAny, c.data)
	}
	return reply, err
}

func (c *call) sendToStandby(ctx context.Context) ([]byte, error) {
	asking, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	standby, err := c.request(asking, toStandby, nil)
	if errors.Is(err, nats.ErrNoResponders) { // the orchestrators are of an earlier release
		return c.request(ctx, toAll, c.data)
	}
	if err != nil {
		return nil, err
	}
	return c.request(ctx, string(standby), c.data)
}

func (c *call) request(ctx context.Context, to string, data []byte) ([]byte, error) {
	reply, err := c.conn.nc.RequestMsgWithContext(ctx, &nats.Msg{Subject: c.subject(to), Header: c.header, Data: data})
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}
