// Package embedded runs a private Postgres and an in-process NATS, so that one
// command is enough to start.
package embedded

import (
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"gpusweep/internal/bus"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is a running server with JetStream.
type NATS struct {
	server *server.Server
	// secret is the password of this process's own connection.
	secret string
}

// NATSConfig is its settings.
type NATSConfig struct {
	Dir string
	// Listen may have port 0, for a free one.
	Listen string
	TLS    *tls.Config
	// Admit, if set, says whether a password is that of a node's agent. Nobody else can then connect.
	Admit func(node, password string) bool
}

// StartNATS starts one.
func StartNATS(cfg NATSConfig) (*NATS, error) {
	dir, addr, n := cfg.Dir, cfg.Listen, &NATS{secret: rand.Text()}
	// Trying the address first gets a plain error, where the server would only log one.
	probe, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	probe.Close()
	host, portText, _ := net.SplitHostPort(addr) // Listen has parsed it
	port, _ := strconv.Atoi(portText)
	if port == 0 {
		port = server.RANDOM_PORT
	}
	options := &server.Options{
		Host: host, Port: port, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true,
		TLSConfig: cfg.TLS, TLSTimeout: 10, AuthTimeout: 10,
	}
	if cfg.Admit != nil {
		options.CustomClientAuthentication = gate{n.secret, cfg.Admit}
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.ReadyForConnections(30 * time.Second) {
		s.Shutdown()
		return nil, errors.New("NATS did not start on " + addr + " with its data in " + dir)
	}
	n.server = s
	return n, nil
}

type gate struct {
	secret string
	admit  func(node, password string) bool
}

// Check implements server.Authentication.
func (g gate) Check(c server.ClientAuthentication) bool {
	node, password := c.GetOpts().Username, c.GetOpts().Password
	if subtle.ConstantTimeCompare([]byte(password), []byte(g.secret)) == 1 {
		return true
	}
	if !g.admit(node, password) {
		return false
	}
	publish, subscribe := bus.Permissions(node)
	c.RegisterUser(&server.User{Username: node, Permissions: &server.Permissions{
		Publish: &server.SubjectPermission{Allow: publish}, Subscribe: &server.SubjectPermission{Allow: subscribe},
	}})
	return true
}

// Connect connects the orchestrator, within the process. Assignments are only
// hints, so they need not compete with Postgres for the disk.
func (n *NATS) Connect() (*bus.Conn, error) {
	return bus.Connect(bus.Config{QueueStorage: jetstream.MemoryStorage},
		nats.InProcessServer(n.server), nats.UserInfo("orchestrator", n.secret))
}

// Disconnect drops a node's connections.
func (n *NATS) Disconnect(node string) {
	if list, err := n.server.Connz(&server.ConnzOptions{Username: true, User: node}); err == nil {
		for _, c := range list.Conns {
			_ = n.server.DisconnectClientByID(c.Cid) // it has gone already
		}
	}
}

// URL is where clients connect.
func (n *NATS) URL() string { return n.server.ClientURL() }

// Stop shuts the server down.
func (n *NATS) Stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}
