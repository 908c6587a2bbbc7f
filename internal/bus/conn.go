package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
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

// A Conn is a connection that reconnects for ever.
type Conn struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	storage jetstream.StorageType
	// id is an agent's node, as a token, or tells an orchestrator from the others.
	id string
	// favourite is the orchestrator that last answered the agent.
	favourite atomic.Pointer[string]
	trouble   atomic.Pointer[error]
	// Rejected, if set, is told of each request that can never be served.
	Rejected func(ctx context.Context, node, method string, data []byte, why error)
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
	c := &Conn{id: id, storage: cfg.QueueStorage}
	note := func(_ *nats.Conn, err error) { c.trouble.Store(&err) }
	// Nothing is buffered while disconnected: a stale request is worse than none.
	nc, err := nats.Connect(cfg.URL, append(options, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500*time.Millisecond), nats.ReconnectBufSize(-1), nats.PingInterval(2*time.Second),
		nats.ReconnectErrHandler(note), nats.ErrorHandler(func(nc *nats.Conn, _ *nats.Subscription, err error) { note(nc, err) }))...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	c.nc = nc
	c.js, err = jetstream.New(nc)
	return c, err
}

// connected returns why there is no connection, or nil.
func (c *Conn) connected() error {
	if c.nc.IsConnected() {
		c.trouble.Store(nil)
		return nil
	}
	if cause := cmp.Or(c.nc.LastError(), *cmp.Or(c.trouble.Load(), new(error))); cause != nil {
		return fmt.Errorf("not connected to NATS: %w", cause)
	}
	return errors.New("not connected to NATS")
}

// Close closes the connection.
func (c *Conn) Close() { c.nc.Close() }

// Ping makes a round trip to the server.
func (c *Conn) Ping(ctx context.Context) error {
	if err := c.connected(); err != nil {
		return err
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

// Permissions returns the subjects that a node's agent needs, and no others.
func Permissions(node string) (publish, subscribe []string) {
	consumer := stream + "." + token(node)
	return []string{
		"gpusweep.node." + token(node) + ".>",
		"$JS.API.CONSUMER.INFO." + consumer, "$JS.API.CONSUMER.MSG.NEXT." + consumer,
		"$JS.ACK." + consumer + ".>", "$JS.ACK.*.*." + consumer + ".>", // the subject has two forms
	}, []string{inbox(token(node)) + ".>"}
}
