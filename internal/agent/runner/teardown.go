package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"gpusweep/internal/agent/peer"
	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

// stopGrace is how long a server gets to release its GPUs in good order.
const stopGrace = time.Minute

// Together these stay within the time that an agent gives a cancelled runner.
const (
	// announceTimeout is how long the other members get to note that the gang is stopping.
	announceTimeout = 5 * time.Second
	// turnTimeout is how long a member waits for processes elsewhere that should stop before its own.
	turnTimeout = 4 * time.Second
)

// freeze fixes the member's status, and marks the place in each log from which errors are only
// consequences of the stop. It reports whether this call was the first.
func (m *member) freeze() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.frozen {
		return false
	}
	m.frozen = true
	for _, p := range m.processes {
		if p.running != nil && p.status.State != job.ProcessExited {
			fmt.Fprintf(p.log, "\n%sstopping the %s\n", logPrefix, p.Name)
		}
	}
	return true
}

// dismiss answers a member that says that the gang is over.
func (m *member) dismiss(_ context.Context, caller peer.Caller) (peer.Nothing, error) {
	if m.freeze() {
		m.dismissed.Store(true)
		m.run.logf("member %d is stopping the gang", caller.Member)
	}
	return peer.Nothing{}, nil
}

// conclude tells the other members that the gang is over, before anything is signalled on any
// of them, and returns the attempt's end.
func (m *member) conclude(ctx context.Context, end *journal.End) *journal.End {
	if !m.InGang() {
		return end
	}
	m.freeze() // from here on, the member's state is only read
	if m.step != job.MemberLaunched && m.step != job.MemberReady {
		return end // before the release, only the orchestrator ends a gang
	}
	silent := m.announceStop(ctx)
	if len(silent) > 0 && end.State != job.AttemptSucceeded {
		// If the others report the same member, that names a host which has dropped off the fabric.
		m.mu.Lock()
		m.unreachable = silent
		err := m.report()
		m.mu.Unlock()
		if err != nil {
			m.run.logf("%v", err)
		}
	}
	if m.exit != nil && end.State == job.AttemptCancelled {
		// The process ended before the stop, so it is a cause and not a consequence.
		failed := endAfter(job.StageServer, m.exit, false, false)
		failed.Load = end.Load
		return failed
	}
	return end
}

// announceStop returns the members that could not be told. One whose runner has ended is not among them.
func (m *member) announceStop(ctx context.Context) (silent []int) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), announceTimeout)
	defer cancel()
	errs := m.forPeers(func(index int) error {
		_, err := peer.Stop.Send(ctx, m.Hosts[index].Address, m.secret, m.caller())
		return err
	})
	noPath := []error{context.DeadlineExceeded, syscall.EHOSTUNREACH, syscall.ENETUNREACH}
	for index, err := range errs {
		if slices.ContainsFunc(noPath, func(kind error) bool { return errors.Is(err, kind) }) {
			silent = append(silent, index)
		}
	}
	return silent
}

// tearDown stops the member's processes, each in its turn among those of the whole launch.
func (m *member) tearDown() {
	m.freeze()
	turns := map[int][]*memberProcess{}
	last := 0
	for _, p := range m.processes {
		if p.running != nil {
			turns[p.StopOrder()] = append(turns[p.StopOrder()], p)
			last = max(last, p.StopOrder())
		}
	}
	for turn := 0; turn <= last; turn++ {
		if turn > 0 && len(turns[turn]) > 0 {
			m.awaitTurn(turn)
		}
		var stopping sync.WaitGroup
		for _, p := range turns[turn] {
			stopping.Go(func() { p.running.Stop(syscall.SIGTERM, stopGrace) })
		}
		stopping.Wait()
	}
	if m.peerServer != nil {
		m.peerServer.Close()
	}
	_, _ = m.stopMeter() // one may be left from a load that failed
	if err := os.RemoveAll(m.run.dir.Path(rundir.ScratchDir)); err != nil {
		m.run.logf("the scratch directory is left: %v", err)
	}
}

// awaitTurn waits a little for the other members to stop what comes earlier in the order.
func (m *member) awaitTurn(turn int) {
	ctx, cancel := context.WithTimeout(context.Background(), turnTimeout)
	defer cancel()
	m.forPeers(func(index int) error {
		return poll(ctx, func() bool {
			state, err := m.ask(ctx, index)
			return err != nil || !slices.ContainsFunc(state.Running, func(order int) bool { return order < turn })
		})
	})
}
