// Package services holds the servers that the agent's binary provides to a launch, because
// engines' images lack them: NATS, and a proxy in place of nginx.
package services

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/nats-io/nats-server/v2/server"
)

// What a result says of the launch that these served in, since either could move a figure.
const (
	NATSSubstitution  = "NATS was the agent's own, version " + server.VERSION
	ProxySubstitution = "the agent's proxy stood in for nginx"
)

// NATS is a job's own NATS server, with JetStream and without authentication, as Dynamo expects.
type NATS struct {
	Listen     string // as ADDRESS:PORT
	MaxPayload int32
	StoreDir   string
}

// Serve runs until ctx ends. It logs to standard error, and exits the process if it cannot listen.
func (n NATS) Serve(ctx context.Context) error {
	address, err := net.ResolveTCPAddr("tcp", n.Listen)
	if err != nil {
		return fmt.Errorf("the address for NATS: %w", err)
	}
	s, err := server.NewServer(&server.Options{
		Host:       address.IP.String(),
		Port:       address.Port,
		MaxPayload: n.MaxPayload,
		MaxPending: max(server.MAX_PENDING_SIZE, int64(n.MaxPayload)),
		JetStream:  true,
		StoreDir:   n.StoreDir,
		NoSigs:     true,
		Logtime:    true,
	})
	if err != nil {
		return fmt.Errorf("configuring NATS: %w", err)
	}
	s.ConfigureLogger()
	s.Start()
	defer context.AfterFunc(ctx, s.Shutdown)()
	s.WaitForShutdown()
	if ctx.Err() == nil {
		return errors.New("NATS shut itself down")
	}
	return nil
}
