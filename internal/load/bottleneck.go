package load

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// The client is the bottleneck if it uses this share of its cores,
	maxCPUShare = 0.9
	// or if this share of what arrives is read more than lateRead late.
	maxLateReadShare = 0.1
	lateRead         = 50 * time.Millisecond

	pulseInterval = 20 * time.Millisecond
	// A phase shorter than this gives too little to judge by.
	shortestJudged = time.Second
)

// A selfWatch finds out whether the client keeps up with its load. It sends
// itself a pulse through a pipe at fixed times. Each waits for a core just as a
// chunk from the server does, so its delay is the error of a chunk's timestamp.
type selfWatch struct {
	began    time.Time
	cpuStart time.Duration
	quit     chan struct{}
	running  sync.WaitGroup

	pulses, latePulses int
}

func startSelfWatch() (*selfWatch, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("watching the client's own delays: %w", err)
	}
	w := &selfWatch{began: time.Now(), cpuStart: cpuTime(), quit: make(chan struct{})}
	w.running.Go(func() { w.sendPulses(writer) })
	w.running.Go(func() { w.readPulses(reader) })
	return w, nil
}

// sendPulses writes the time at which each pulse is due. Those that it was too busy to send go out late.
func (w *selfWatch) sendPulses(pipe *os.File) {
	defer pipe.Close()
	var message [8]byte
	timer := time.NewTimer(pulseInterval)
	for due := pulseInterval; ; due += pulseInterval {
		timer.Reset(due - time.Since(w.began))
		select {
		case <-w.quit:
			return
		case <-timer.C:
		}
		binary.BigEndian.PutUint64(message[:], uint64(due))
		if _, err := pipe.Write(message[:]); err != nil {
			return
		}
	}
}

func (w *selfWatch) readPulses(pipe *os.File) {
	defer pipe.Close()
	var message [8]byte
	for {
		if _, err := io.ReadFull(pipe, message[:]); err != nil {
			return
		}
		due := time.Duration(binary.BigEndian.Uint64(message[:]))
		w.pulses++
		if time.Since(w.began)-due > lateRead {
			w.latePulses++
		}
	}
}

// stop says how the client held the load back, or returns "" if it did not.
func (w *selfWatch) stop() string {
	close(w.quit)
	w.running.Wait()
	return strain{
		elapsed:    time.Since(w.began),
		cpu:        cpuTime() - w.cpuStart,
		cores:      runtime.GOMAXPROCS(0),
		pulses:     w.pulses,
		latePulses: w.latePulses,
	}.bottleneck()
}

// strain is what a selfWatch measured.
type strain struct {
	elapsed, cpu       time.Duration
	cores              int
	pulses, latePulses int
}

func (s strain) bottleneck() string {
	if s.elapsed < shortestJudged || s.pulses == 0 {
		return ""
	}
	if share := s.cpu.Seconds() / s.elapsed.Seconds() / float64(s.cores); share > maxCPUShare {
		return fmt.Sprintf("it used %.0f%% of the CPU time that it can have (GOMAXPROCS is %d)", 100*share, s.cores)
	}
	if share := float64(s.latePulses) / float64(s.pulses); share > maxLateReadShare {
		return fmt.Sprintf("for %.0f%% of the time, it read what arrived over %s late", 100*share, lateRead)
	}
	return ""
}

// cpuTime is what this process has used so far.
func cpuTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it fails only on a bad argument
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}
