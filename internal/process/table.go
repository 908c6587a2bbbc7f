package process

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

// Info is one live process in the system's table.
type Info struct {
	PID, Parent, Session int
	// Started tells a process from a later one with the same id.
	Started uint64
}

// Find returns the live processes that match, with all of their descendants.
// The caller itself is left out.
func Find(match func(Info) bool) ([]int, error) {
	table, err := list()
	if err != nil {
		return nil, err
	}
	var queue, pids []int
	children := map[int][]int{}
	for _, p := range table {
		if children[p.Parent] = append(children[p.Parent], p.PID); match(p) {
			queue = append(queue, p.PID)
		}
	}
	for seen := map[int]bool{os.Getpid(): true}; len(queue) > 0; queue = queue[1:] {
		if pid := queue[0]; !seen[pid] {
			seen[pid] = true
			pids, queue = append(pids, pid), append(queue, children[pid]...)
		}
	}
	return pids, nil
}

// KillAll kills what Find finds until nothing is left, and reports survivors.
func KillAll(match func(Info) bool) error {
	for deadline := time.Now().Add(2 * killWait); ; time.Sleep(20 * time.Millisecond) {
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
	}
}
