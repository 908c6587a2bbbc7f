package store

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// probeInterval keeps a flood of health checks, which need no token, from loading the database.
const probeInterval = time.Second

// lastProbe is the outcome of the latest check that the database takes writes.
type lastProbe struct {
	sync.Mutex
	at  time.Time
	err error
}

// Check returns why the database cannot store anything, or nil. A database whose
// disk is full, or that is read-only, still answers queries, so this writes.
func (s *Store) Check(ctx context.Context) error {
	if err := s.db.Ping(ctx); err != nil {
		return fmt.Errorf("the database does not answer: %w", err)
	}
	s.probe.Lock()
	defer s.probe.Unlock()
	if time.Since(s.probe.at) > probeInterval {
		s.probe.err = s.tryWriting(ctx)
		s.probe.at = time.Now()
	}
	return s.probe.err
}

// tryWriting fills a new table of about 200 kB, and rolls that back. A row
// in an existing table might find room in a page that the disk already holds.
func (s *Store) tryWriting(ctx context.Context) error {
	tx, err := s.db.Begin(ctx)
	if err != nil {
		return fmt.Errorf("the database does not answer: %w", err)
	}
	defer tx.Rollback(ctx) //nolint:errcheck // failing that, the connection is closed, which rolls back too
	err = exec(ctx, tx, `CREATE UNLOGGED TABLE write_probe AS SELECT rpad('', 1000)::char(1000) FROM generate_series(1, 200)`)
	if err != nil {
		return fmt.Errorf("the database takes no writes: %w", err)
	}
	return nil
}
