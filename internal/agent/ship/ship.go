// Package ship copies an attempt's journals, logs and artifacts to the orchestrator, in chunks and by offset.
package ship

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"gpusweep/internal/credential"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/retry"
)

const (
	// interval is the pause between two looks at the files.
	interval = 250 * time.Millisecond
	// roundBudget is how many bytes of logs a round sends before it turns to the
	// journals again. So it is the most that an attempt's end waits for.
	roundBudget = 4 << 20
)

// Config says what to ship, and where to.
type Config struct {
	Attempt job.AttemptID
	Dir     rundir.Dir
	Secrets credential.Secrets
	// Send delivers one chunk.
	Send func(context.Context, bus.Chunk) (bus.Receipt, error)
	// SetUnshipped is told how many bytes are waiting.
	SetUnshipped func(bytes int64)
}

// A Shipper copies an attempt's files to the orchestrator. It keeps no record on
// disk: every receipt says where to go on from.
type Shipper struct {
	Config

	// outputs has the path of each log and artifact, as they were last listed.
	outputs map[string]string
	// stored is how much of each file the orchestrator has.
	stored map[string]int64
	// abandoned holds the files that cannot be read, or that the orchestrator refuses.
	abandoned map[string]bool
	// rewound says that a receipt of this round showed a database that has gone back in time.
	rewound bool
	// progress is the agent's journal as it was last read.
	progress journalProgress
}

// New returns a shipper that takes the orchestrator to have nothing, until a receipt says otherwise.
func New(cfg Config) *Shipper {
	return &Shipper{Config: cfg, stored: map[string]int64{}, abandoned: map[string]bool{}}
}

// Follow ships as the files grow, until ctx ends. The backoff spaces its tries in an outage.
func (s *Shipper) Follow(ctx context.Context, backoff retry.Backoff) {
	delay := interval
	for retry.Sleep(ctx, delay) {
		if err := s.CatchUp(ctx); err != nil {
			delay = backoff.Next() // the heartbeat logs an outage
		} else {
			delay = interval
			backoff.Reset()
		}
	}
}

// CatchUp ships until nothing is left to send.
func (s *Shipper) CatchUp(ctx context.Context) error {
	for {
		complete, err := s.round(ctx)
		if err != nil || complete {
			return err
		}
	}
}

// round sends the runner's journal, some of the logs, and then the agent's journal
// as it was when the round began. The line that closes the attempt is held back
// until the logs are complete. The line that ends it, and settles its job, is not.
func (s *Shipper) round(ctx context.Context) (complete bool, _ error) {
	s.rewound = false
	if err := s.readProgress(); err != nil {
		return false, err
	}
	backlog := s.backlog()
	runnerSize := rundir.FileSize(s.Dir.Path(journal.Runner))
	waiting := max(runnerSize-s.stored[journal.Runner], 0) + max(s.progress.size-s.stored[journal.Agent], 0)
	for _, part := range backlog {
		waiting += part.length()
	}
	s.SetUnshipped(waiting)

	if err := s.sendJournal(ctx, journal.Runner, runnerSize); err != nil {
		return false, err
	}
	for _, part := range withinBudget(backlog, roundBudget) {
		if err := s.sendPart(ctx, part); err != nil {
			return false, err
		}
	}
	logsComplete := s.haveSent(backlog)
	limit := s.progress.sizeWhileOpen
	if logsComplete {
		limit = s.progress.size
	}
	if err := s.sendJournal(ctx, journal.Agent, limit); err != nil {
		return false, err
	}
	complete = logsComplete && !s.rewound
	if complete {
		s.SetUnshipped(0)
	}
	return complete, nil
}

func (s *Shipper) readProgress() error {
	path := s.Dir.Path(journal.Agent)
	if rundir.FileSize(path) == s.progress.size {
		return nil
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the agent's journal: %w", err)
	}
	s.progress = progressOf(data)
	return nil
}

// backlog lists what is to be sent of each log and artifact.
func (s *Shipper) backlog() (parts []part) {
	s.outputs = listOutputs(s.Dir)
	for _, name := range slices.Sorted(maps.Keys(s.outputs)) {
		if name != journal.Agent && name != journal.Runner && !s.abandoned[name] {
			size := rundir.FileSize(s.outputs[name])
			parts = append(parts, partsToSend(name, s.stored[name], size, s.progress.ended)...)
		}
	}
	return parts
}

// listOutputs returns the paths of an attempt's logs and artifacts, by the names that they are
// shipped under. The files in a load's own directory get its job's id in front of their names.
func listOutputs(dir rundir.Dir) map[string]string {
	paths := map[string]string{}
	entries, _ := os.ReadDir(dir.Path(rundir.OutputDir)) // none, if unreadable
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			paths[entry.Name()] = dir.Path(rundir.OutputDir, entry.Name())
		}
		var load job.Load
		if !entry.IsDir() || load.Job.UnmarshalText([]byte(entry.Name())) != nil {
			continue
		}
		artifacts, _ := os.ReadDir(dir.Path(rundir.OutputDir, entry.Name()))
		for _, artifact := range artifacts {
			if artifact.Type().IsRegular() {
				paths[load.File(artifact.Name())] = dir.Path(rundir.OutputDir, entry.Name(), artifact.Name())
			}
		}
	}
	return paths
}

func (s *Shipper) haveSent(parts []part) bool {
	for _, part := range parts {
		if s.stored[part.file] < part.end && !s.abandoned[part.file] {
			return false
		}
	}
	return true
}

// sendPart stops early if a receipt says that the orchestrator is elsewhere in the file.
func (s *Shipper) sendPart(ctx context.Context, p part) error {
	path := s.outputs[p.file]
	for p.length() > 0 && s.stored[p.file] == p.start-p.gap && !s.abandoned[p.file] {
		data, err := s.Secrets.ReadPart(path, p.start, min(p.length(), bus.MaxChunk))
		if err != nil {
			s.abandon(p.file, err.Error())
			return nil
		}
		if len(data) == 0 {
			return nil // the file has shrunk
		}
		if err := s.sendChunk(ctx, bus.Chunk{File: p.file, Offset: p.start, Gap: p.gap, Data: data}); err != nil {
			return err
		}
		p.start += int64(len(data))
		p.gap = 0
	}
	return nil
}

// sendJournal sends the whole lines of a journal up to an offset.
func (s *Shipper) sendJournal(ctx context.Context, name string, end int64) error {
	for s.stored[name] < end && !s.abandoned[name] {
		offset := s.stored[name]
		data, err := s.Secrets.ReadPart(s.Dir.Path(name), offset, min(end-offset, bus.MaxChunk))
		if errors.Is(err, fs.ErrNotExist) {
			s.abandon(name, err.Error())
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading a journal: %w", err)
		}
		if lines := journal.WholeLines(data); len(lines) > 0 {
			data = lines
		} else if len(data) < bus.MaxChunk {
			return nil // a line is still being written
		}
		if err := s.sendChunk(ctx, bus.Chunk{File: name, Offset: offset, Data: data}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shipper) sendChunk(ctx context.Context, chunk bus.Chunk) error {
	chunk.Attempt = s.Attempt
	receipt, err := s.Send(ctx, chunk)
	if err != nil {
		return fmt.Errorf("sending %s: %w", chunk.File, err)
	}
	if receipt.Refusal != "" {
		s.abandon(chunk.File, "the orchestrator refuses it: "+receipt.Refusal)
		return nil
	}
	if receipt.Next < s.stored[chunk.File] {
		s.rewound = true
		clear(s.stored) // the other files have gone back too
	}
	s.stored[chunk.File] = receipt.Next
	return nil
}

func (s *Shipper) abandon(name, reason string) {
	s.abandoned[name] = true
	slog.Warn("cannot ship a file", "attempt", s.Attempt, "file", name, "reason", reason)
}
