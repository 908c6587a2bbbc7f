package agent

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

const shipInterval = 250 * time.Millisecond

// A shipper copies an attempt's files to the orchestrator. It keeps no record:
// every receipt says where to go on from.
type shipper struct {
	conn    *bus.Conn
	attempt job.AttemptID
	dir     rundir.Dir
	next    map[string]int64
	refused map[string]bool
	secrets secrets
	buffer  []byte
	metrics *metrics
}

func (a *agent) newShipper(id job.AttemptID, dir rundir.Dir) *shipper {
	secrets := secretsIn(append(os.Environ(), a.Sandbox.Env...))
	for _, entry := range a.Secrets {
		_, value, _ := strings.Cut(entry, "=")
		secrets.add(value)
	}
	return &shipper{a.conn, id, dir, map[string]int64{}, map[string]bool{}, secrets, make([]byte, bus.MaxChunk+2*secrets.longest), a.metrics}
}

// follow ships as the files grow. Errors wait for the next round.
func (s *shipper) follow(ctx context.Context) {
	for pause(ctx, shipInterval) {
		_ = s.ship(ctx)
	}
}

// ship sends what is new. The agent's journal goes last, and only as far as it
// went before the round began, so an attempt that is seen to have ended has
// its logs complete.
func (s *shipper) ship(ctx context.Context) error {
	last := s.dir.Path(journal.Agent)
	lastSize := size(last)
	paths := []string{s.dir.Path(journal.Runner)}
	entries, _ := os.ReadDir(s.dir.Path(rundir.OutputDir)) // none, if unreadable
	for _, e := range entries {
		if e.Type().IsRegular() && !isJournal(e.Name()) {
			paths = append(paths, s.dir.Path(rundir.OutputDir, e.Name()))
		}
	}
	waiting := lastSize - s.next[journal.Agent]
	for _, path := range paths {
		if name := filepath.Base(path); !s.refused[name] {
			waiting += max(size(path)-s.next[name], 0)
		}
	}
	s.metrics.waiting(waiting)
	for _, path := range paths {
		if err := s.send(ctx, path, size(path)); err != nil {
			return err
		}
	}
	if err := s.send(ctx, last, lastSize); err != nil {
		return err
	}
	s.metrics.waiting(0)
	return nil
}

func isJournal(name string) bool { return name == journal.Agent || name == journal.Runner }

func size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (s *shipper) send(ctx context.Context, path string, end int64) error {
	name := filepath.Base(path)
	for s.next[name] < end && !s.refused[name] {
		data, err := s.read(path, s.next[name], end)
		if err != nil && !isJournal(name) || errors.Is(err, fs.ErrNotExist) {
			slog.Warn("cannot ship a file", "cause", err)
			s.refused[name] = true
			return nil
		}
		if isJournal(name) && len(journal.WholeLines(data)) > 0 {
			data = journal.WholeLines(data)
		} else if isJournal(name) && len(data) < bus.MaxChunk {
			return err // a line is still being written
		}
		if len(data) == 0 {
			return err
		}
		receipt, err := bus.Chunks.Call(ctx, s.conn, bus.Chunk{Attempt: s.attempt, File: name, Offset: s.next[name], Data: data})
		if err != nil {
			return err
		}
		if receipt.Next < s.next[name] {
			clear(s.next) // the database has gone back in time, for the other files too
		}
		if s.next[name], s.refused[name] = receipt.Next, receipt.Refusal != ""; s.refused[name] {
			slog.Warn("the orchestrator refuses a file", "path", path, "reason", receipt.Refusal)
		}
	}
	return nil
}

func (s *shipper) read(path string, from, to int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// The margins catch a secret that lies across either end of the chunk.
	length, margin := min(to-from, bus.MaxChunk), int64(s.secrets.longest)
	before := min(margin, from)
	n, err := f.ReadAt(s.buffer[:before+length+margin], from-before)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	s.secrets.mask(s.buffer[:n])
	return s.buffer[min(before, int64(n)):min(before+length, int64(n))], err
}
