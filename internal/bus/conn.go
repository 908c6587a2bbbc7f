package bus

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Config says how to reach NATS.
type Config struct {
	URL string
	// Token is an agent's password, if its URL has none.
	Token string
	// CAFile holds the authorities to trust, in place of the system's.
	CAFile string
	// ServerName is the name to expect in the certificate, in place of the URL's host.
	ServerName string
	// QueueStorage is where the orchestrator has JetStream keep assignments. An external server may allow only files.
	QueueStorage jetstream.StorageType
}

const (
	// reconnectWait is the least pause between rounds of the servers, and reconnectJitter the most that is added.
	reconnectWait   = 400 * time.Millisecond
	reconnectJitter = 300 * time.Millisecond
	// pingInterval is how often a server is tested. Two missed answers drop the connection.
	pingInterval = 2 * time.Second
)

// A Conn is a connection that reconnects for ever.
type Conn struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	storage jetstream.StorageType
	closed  chan struct{}
	// id is an agent's node, as a token, or tells an orchestrator from the others.
	id string
	// Rejected, if set, is told of each request that can never be served.
	Rejected func(ctx context.Context, node, method string, data []byte, why error)

	mu sync.Mutex
	// preferred is the id of the orchestrator that last answered the agent, or "".
	preferred string
	// lastError is the latest that NATS has reported in the background.
	lastError error
}

// Connect connects the orchestrator.
func Connect(cfg Config, options ...nats.Option) (*Conn, error) {
	return connect(cfg, rand.Text(), append(options, nats.Name("gpusweep orchestrator")))
}

// ConnectAgent connects an agent, which then uses only its node's subjects.
func ConnectAgent(cfg Config, node string) (*Conn, error) {
	options := []nats.Option{nats.Name("gpusweep agent " + node), nats.CustomInboxPrefix(inbox(token(node)))}
	if cfg.Token != "" {
		options = append(options, nats.UserInfo(node, cfg.Token))
	}
	return connect(cfg, token(node), options)
}

func connect(cfg Config, id string, options []nats.Option) (*Conn, error) {
	if cfg.ServerName != "" {
		options = append(options, nats.Secure(&tls.Config{ServerName: cfg.ServerName}))
	}
	if cfg.CAFile != "" {
		options = append(options, nats.RootCAs(cfg.CAFile))
	}
	c := &Conn{id: id, storage: cfg.QueueStorage, closed: make(chan struct{})}
	options = append(options,
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectJitter, reconnectJitter),
		nats.ReconnectBufSize(-1), // nothing is buffered while disconnected: a stale request is worse than none
		nats.PingInterval(pingInterval),
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { c.noteError(err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.noteError(err) }),
	)
	var err error
	c.nc, err = nats.Connect(cfg.URL, options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	c.js, err = jetstream.New(c.nc)
	if err != nil {
		c.nc.Close()
		return nil, fmt.Errorf("setting up JetStream: %w", err)
	}
	return c, nil
}

func (c *Conn) noteError(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastError = err
}

// checkConnected returns why there is no connection, or nil.
func (c *Conn) checkConnected() error {
	if c.nc.IsConnected() {
		c.noteError(nil)
		return nil
	}
	cause := c.nc.LastError()
	if cause == nil {
		c.mu.Lock()
		cause = c.lastError
		c.mu.Unlock()
	}
	if cause == nil {
		return errors.New("not connected to NATS")
	}
	return fmt.Errorf("not connected to NATS: %w", cause)
}

func (c *Conn) prefer(orchestrator string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.preferred = orchestrator
}

func (c *Conn) preference() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.preferred
}

// Close closes the connection.
func (c *Conn) Close() { c.nc.Close() }

// Ping makes a round trip to the server.
func (c *Conn) Ping(ctx context.Context) error {
	if err := c.checkConnected(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.nc.FlushWithContext(ctx)
}

// token makes a hostname one part of a subject. It trades the dots, which subjects
// and consumer names reject, for a character that no hostname has.
func token(node string) string { return strings.ReplaceAll(node, ".", "~") }

// nodeOf returns the hostname that a token stands for.
func nodeOf(token string) string { return strings.ReplaceAll(token, "~", ".") }

// inbox is the start of the subjects on which a node gets its answers.
func inbox(token string) string { return "_INBOX_gpusweep." + token }

// Permissions returns the subjects that a node's agent needs, and no others.
func Permissions(node string) (publish, subscribe []string) {
	consumer := stream + "." + token(node)
	publish = []string{
		"gpusweep.node." + token(node) + ".>",
		"$JS.API.CONSUMER.INFO." + consumer,
		"$JS.API.CONSUMER.MSG.NEXT." + consumer,
		// The subject of an acknowledgement has two forms.
		"$JS.ACK." + consumer + ".>",
		"$JS.ACK.*.*." + consumer + ".>",
	}
	return publish, []string{inbox(token(node)) + ".>"}
}
