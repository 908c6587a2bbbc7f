package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 10 * time.Second
	// handlers bounds the requests of one kind in progress.
	handlers = 32
)

// A Conn is a connection that reconnects for ever.
type Conn struct {
	nc   *nats.Conn
	js   jetstream.JetStream
	node string // the agent's token; empty for the orchestrator
}

// Connect connects the orchestrator.
func Connect(url string) (*Conn, error) { return connect(url, "", nats.Name("gpusweep orchestrator")) }

// ConnectAgent connects an agent, which then uses only its node's subjects.
func ConnectAgent(url, node string) (*Conn, error) {
	return connect(url, token(node), nats.Name("gpusweep agent "+node), nats.CustomInboxPrefix(inbox(token(node))))
}

func connect(url, node string, options ...nats.Option) (*Conn, error) {
	// Nothing is buffered while disconnected: a stale request is worse than none.
	nc, err := nats.Connect(url, append(options, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500*time.Millisecond), nats.ReconnectBufSize(-1), nats.PingInterval(5*time.Second))...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	js, err := jetstream.New(nc)
	return &Conn{nc, js, node}, err
}

// Close closes the connection.
func (c *Conn) Close() { c.nc.Close() }

// Ping makes a round trip to the server.
func (c *Conn) Ping(ctx context.Context) error {
	if !c.nc.IsConnected() {
		return errors.New("not connected to NATS")
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.nc.FlushWithContext(ctx)
}

// A hostname becomes one token by trading its dots, which subjects and
// consumer names reject, for a character that no hostname has.
func token(node string) string   { return strings.ReplaceAll(node, ".", "~") }
func nodeOf(token string) string { return strings.ReplaceAll(token, "~", ".") }
func inbox(token string) string  { return "_INBOX_gpusweep." + token }

// A Method is one kind of request from an agent.
type Method[Request, Reply any] struct{ name string }

func (m Method[_, _]) subject(token string) string { return "gpusweep.node." + token + "." + m.name }

type envelope[Reply any] struct {
	Reply Reply  `json:"reply"`
	Error string `json:"error,omitempty"`
}

// Call makes the request. Any error may pass, so the caller tries again.
func (m Method[Request, Reply]) Call(ctx context.Context, c *Conn, request Request) (reply Reply, _ error) {
	if !c.nc.IsConnected() {
		return reply, errors.Join(errors.New("not connected to NATS"), c.nc.LastError())
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	msg, err := c.nc.RequestWithContext(ctx, m.subject(c.node), data)
	if err != nil {
		return reply, fmt.Errorf("no orchestrator answered: %w", err)
	}
	var e envelope[Reply]
	if err = json.Unmarshal(msg.Data, &e); e.Error != "" {
		err = errors.New(e.Error)
	}
	return e.Reply, err
}

// Serve answers requests from all nodes until the connection closes, sharing
// them with any other orchestrator. The node's name comes from the subject,
// which NATS can authorise, and never from the payload.
func (m Method[Request, Reply]) Serve(ctx context.Context, c *Conn, handle func(ctx context.Context, node string, request Request) (Reply, error)) error {
	slots := make(chan struct{}, handlers)
	_, err := c.nc.QueueSubscribe(m.subject("*"), "orchestrators", func(msg *nats.Msg) {
		token := strings.Split(msg.Subject, ".")[2]
		if !strings.HasPrefix(msg.Reply, inbox(token)+".") {
			return // NATS does not check reply subjects
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			var request Request
			var e envelope[Reply]
			err := json.Unmarshal(msg.Data, &request)
			if err == nil {
				e.Reply, err = handle(ctx, nodeOf(token), request)
			}
			if err != nil {
				e.Error = err.Error()
			}
			data, err := json.Marshal(e)
			if err = errors.Join(err, msg.Respond(data)); (err != nil || e.Error != "") && ctx.Err() == nil {
				slog.Warn("request failed", "method", m.name, "node", nodeOf(token), "cause", e.Error, "reply", err)
			}
		}()
	})
	return err
}
