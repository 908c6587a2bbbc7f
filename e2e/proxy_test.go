package e2e

import (
	"bufio"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gpusweep/internal/testrig"
)

// A badLink stands between one agent and NATS. It repeats and delays messages, and can be cut.
type badLink struct {
	address string
	cut     atomic.Bool
	// mangled counts the messages that were repeated or delayed.
	mangled atomic.Int64
}

func newBadLink(t *testing.T, upstream string, seed uint64) *badLink {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testrig.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	l := &badLink{address: listener.Addr().String()}
	go func() {
		for n := uint64(0); ; n += 2 {
			agent, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", upstream)
			if err != nil {
				agent.Close()
				continue
			}
			go l.relay(agent, server, rand.New(rand.NewPCG(seed, n)))
			go l.relay(server, agent, rand.New(rand.NewPCG(seed, n+1)))
		}
	}()
	return l
}

// relay copies NATS's protocol, in which a message is a line that ends with the length of its payload.
func (l *badLink) relay(from, to net.Conn, rng *rand.Rand) {
	defer from.Close()
	defer to.Close()
	for r := bufio.NewReader(from); ; {
		frame, err := r.ReadBytes('\n')
		words := strings.Fields(string(frame))
		if err != nil || l.cut.Load() || len(words) == 0 {
			return
		}
		if strings.HasSuffix(words[0], "PUB") || strings.HasSuffix(words[0], "MSG") {
			size, _ := strconv.Atoi(words[len(words)-1])
			payload := make([]byte, size+2)
			if _, err := io.ReadFull(r, payload); err != nil {
				return
			}
			frame = append(frame, payload...)
			if roll := rng.IntN(20); roll < 3 { // a late copy, which the message itself may or may not precede
				l.mangled.Add(1)
				time.AfterFunc(time.Duration(rng.Int64N(int64(3*time.Second))), func() { _, _ = to.Write(frame) })
				if roll == 0 {
					continue
				}
			}
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}
