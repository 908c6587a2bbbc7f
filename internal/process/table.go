package process

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Info is one live process in the system's table.
type Info struct {
	PID, Parent, Session int
	// Started tells a process from a later one with the same id.
	Started uint64
}

// HasEnv reports whether the process started with NAME=value in its environment.
func (i Info) HasEnv(entry string) bool { return slices.Contains(i.Environ(), entry) }

// Getenv returns the value that a variable had when the process started, or "".
func (i Info) Getenv(name string) string {
	for _, entry := range i.Environ() {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Find returns the live processes that match, with all of their descendants.
// The caller itself is left out.
func Find(match func(Info) bool) ([]int, error) {
	table, err := List()
	if err != nil {
		return nil, err
	}
	return withDescendants(table, match, os.Getpid()), nil
}

// withDescendants returns the ids that match and those below them, parents
// first. It does not go into or below the process with the id self.
func withDescendants(table []Info, match func(Info) bool, self int) []int {
	var queue []int
	children := map[int][]int{}
	for _, p := range table {
		children[p.Parent] = append(children[p.Parent], p.PID)
		if match(p) {
			queue = append(queue, p.PID)
		}
	}
	var found []int
	seen := map[int]bool{self: true}
	for len(queue) > 0 {
		pid := queue[0]
		queue = queue[1:]
		if seen[pid] {
			continue
		}
		seen[pid] = true
		found = append(found, pid)
		queue = append(queue, children[pid]...)
	}
	return found
}

// KillAll kills what Find finds until nothing is left, and reports survivors.
func KillAll(match func(Info) bool) error {
	deadline := time.Now().Add(2 * killWait)
	for {
		pids, err := Find(match)
		if err != nil || len(pids) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("processes %v survive SIGKILL", pids)
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // the next round finds any that stay
		}
		time.Sleep(20 * time.Millisecond)
	}
}
