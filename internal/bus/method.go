package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// Version is that of the messages. An orchestrator also serves the one before, so that agents can be upgraded later.
	Version = 2
	// A request without this header is of version 1.
	versionHeader = "Gpusweep-Version"

	requestTimeout = 10 * time.Second
	// patience is how long an agent waits for one orchestrator before it asks them all.
	patience = time.Second
	everyone = "all"
	// handlers bounds the requests of one kind in progress.
	handlers = 32
)

// A Method is one kind of request from an agent.
type Method[Request, Reply any] struct{ name string }

// subject reaches any one orchestrator or, with to, that one or everyone.
func (m Method[_, _]) subject(token, to string) string {
	return strings.TrimSuffix("gpusweep.node."+token+"."+m.name+"."+to, ".")
}

type envelope[Reply any] struct {
	Reply Reply  `json:"reply"`
	Error string `json:"error,omitempty"`
	From  string `json:"from,omitempty"`
}

// Call makes the request. Any error may pass, so the caller tries again.
func (m Method[Request, Reply]) Call(ctx context.Context, c *Conn, request Request) (reply Reply, _ error) {
	data, err := json.Marshal(request)
	if err = cmp.Or(err, c.connected()); err != nil {
		return reply, err
	}
	msg, err := m.ask(ctx, c, data)
	if err != nil {
		return reply, fmt.Errorf("no orchestrator answered: %w", err)
	}
	var e envelope[Reply]
	if err = json.Unmarshal(msg.Data, &e); e.Error != "" {
		err, e.From = errors.New(e.Error), "" // another may be better off
	}
	c.favourite.Store(&e.From)
	return e.Reply, err
}

// ask keeps to one orchestrator for as long as it answers. NATS would go on
// giving a frozen one its share of the requests for minutes.
func (m Method[_, _]) ask(ctx context.Context, c *Conn, data []byte) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	type answer struct {
		msg *nats.Msg
		err error
	}
	answers := make(chan answer, 2)
	send := func(to string) {
		msg, err := c.nc.RequestMsgWithContext(ctx, &nats.Msg{Subject: m.subject(c.id, to), Data: data, Header: nats.Header{versionHeader: {strconv.Itoa(Version)}}})
		answers <- answer{msg, err}
	}
	go send(*cmp.Or(c.favourite.Load(), new("")))
	select {
	case a := <-answers:
		if a.err == nil {
			return a.msg, nil
		}
	case <-time.After(patience):
	}
	go send(everyone)
	a := <-answers
	return a.msg, a.err
}

// A Handler answers one node's request.
type Handler[Request, Reply any] func(ctx context.Context, node string, request Request) (Reply, error)

// Serve answers requests from all nodes until the connection closes, sharing
// them with any other orchestrator. The node's name comes from the subject,
// which NATS can authorise, and never from the payload.
func (m Method[Request, Reply]) Serve(ctx context.Context, c *Conn, handle Handler[Request, Reply]) error {
	slots := make(chan struct{}, handlers)
	receive := func(msg *nats.Msg) {
		token := strings.Split(msg.Subject, ".")[2]
		if !strings.HasPrefix(msg.Reply, inbox(token)+".") {
			return // NATS does not check reply subjects
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			m.answer(ctx, c, nodeOf(token), msg, handle)
		}()
	}
	_, anyErr := c.nc.QueueSubscribe(m.subject("*", ""), "orchestrators", receive)
	_, ownErr := c.nc.Subscribe(m.subject("*", c.id), receive)
	_, allErr := c.nc.Subscribe(m.subject("*", everyone), receive)
	return errors.Join(anyErr, ownErr, allErr)
}

func (m Method[Request, Reply]) answer(ctx context.Context, c *Conn, node string, msg *nats.Msg, handle Handler[Request, Reply]) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var request Request
	e := envelope[Reply]{From: c.id}
	err := cmp.Or(checkVersion(msg.Header.Get(versionHeader)), json.Unmarshal(msg.Data, &request))
	if err == nil {
		e.Reply, err = handle(ctx, node, request)
	} else if c.Rejected != nil {
		c.Rejected(ctx, node, m.name, msg.Data, err)
	}
	if err != nil {
		e.Error = err.Error()
	}
	data, err := json.Marshal(e)
	if err = errors.Join(err, msg.Respond(data)); (err != nil || e.Error != "") && ctx.Err() == nil {
		slog.Warn("request failed", "method", m.name, "node", node, "cause", e.Error, "reply", err)
	}
}

func checkVersion(header string) error {
	switch version, _ := strconv.Atoi(cmp.Or(header, "1")); {
	case version > Version:
		return fmt.Errorf("the agent's messages are of version %d, and this orchestrator's of %d; upgrade the orchestrators first", version, Version)
	case version < Version-1:
		return fmt.Errorf("the agent's messages are of version %.20q, and this orchestrator's of %d; upgrade the agent", header, Version)
	}
	return nil
}
