// Package embedded runs a private Postgres and an in-process NATS, so that one
// command is enough to start.
package embedded

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NATS is a running server with JetStream.
type NATS struct{ server *server.Server }

// StartNATS listens on addr, where port 0 picks a free one.
func StartNATS(dir, addr string) (*NATS, error) {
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
	s, err := server.NewServer(&server.Options{Host: host, Port: port, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.ReadyForConnections(30 * time.Second) {
		s.Shutdown()
		return nil, errors.New("NATS did not start on " + addr + " with its data in " + dir)
	}
	return &NATS{s}, nil
}

// URL is where clients connect.
func (n *NATS) URL() string { return n.server.ClientURL() }

// Stop shuts the server down.
func (n *NATS) Stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}
