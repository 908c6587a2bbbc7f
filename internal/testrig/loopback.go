package testrig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// LoopbackAddresses returns addresses of a random loopback network, so that a test can listen on a fixed port.
func LoopbackAddresses(t testing.TB, count int) []string {
	t.Helper()
	network := fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256))
	addresses := make([]string, count)
	for i := range addresses {
		addresses[i] = fmt.Sprint(network, ".", i+1)
	}
	probe, err := net.Listen("tcp", addresses[0]+":0")
	if err != nil {
		Missing(t, "this machine has only one loopback address: %v", err)
	}
	probe.Close()
	return addresses
}
