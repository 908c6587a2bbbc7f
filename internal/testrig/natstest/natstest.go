// Package natstest gives each test its own real NATS server.
package natstest

import (
	"testing"

	"gpusweep/internal/bus"
	"gpusweep/internal/server/embedded"
	"gpusweep/internal/testrig"
)

// Connect starts a server on loopback, and returns an orchestrator's connection to it.
func Connect(t testing.TB) *bus.Conn {
	t.Helper()
	server, err := embedded.StartNATS(embedded.NATSConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	testrig.Check(t, err)
	t.Cleanup(server.Stop)
	conn, err := server.Connect()
	testrig.Check(t, err)
	t.Cleanup(conn.Close)
	return conn
}
