package runner

import (
	"fmt"
	"net"
	"strconv"
	"testing"

	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

func TestPortsComeInFreeRunsThatDoNotOverlap(t *testing.T) {
	scout := newPortAllocator()
	first, err := scout.allocate()
	testrig.Check(t, err)
	start, _ := strconv.Atoi(first)
	taken := start + plan.PortRun - 1
	stray, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", taken))
	testrig.Check(t, err)
	defer stray.Close()

	used := map[int]bool{taken: true}
	allocator := portAllocator{start: start - firstPort}
	for range 5 {
		text, err := allocator.allocate()
		testrig.Check(t, err)
		port, _ := strconv.Atoi(text)
		for next := port; next < port+plan.PortRun; next++ {
			if used[next] || next < firstPort || next >= firstPort+portCount {
				t.Fatalf("the run from %d has the port %d", port, next)
			}
			used[next] = true
		}
	}
	allocator.passed = portCount - plan.PortRun + 1
	_, err = allocator.allocate()
	testrig.WantError(t, err, "found no 50 free ports in a row")
}

func TestATakenPortIsFound(t *testing.T) {
	stray, err := net.Listen("tcp", "127.0.0.1:0")
	testrig.Check(t, err)
	defer stray.Close()
	port := stray.Addr().(*net.TCPAddr).Port
	testrig.WantError(t, checkPorts("127.0.0.1", []int{port}), fmt.Sprint("port ", port), "address already in use")
}
