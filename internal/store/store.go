// Package store is all of the SQL. Each method is one transaction, and any
// number of orchestrators may call them at once. It decides nothing: a job's
// state changes only by the transitions of package job.
//
// Each file is named after the table that it mostly reads or writes.
//
// Locks are taken in one order: a pool's advisory lock, then jobs, then attempts, then loads.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/klauspost/compress/zstd"

	"gpusweep/internal/blame"
	"gpusweep/internal/credential"
	"gpusweep/internal/job"
	"gpusweep/migrations"
)

// A Store is a connection pool to the one source of truth.
type Store struct {
	db    *pgxpool.Pool
	probe lastProbe
	// Secrets masks the credentials that stored rows hold. All that is shown or sent to people passes through it.
	Secrets credential.Secrets
	// Notify, if set, is given the members of a gang whose phase has changed, once that is committed.
	Notify func([]Notice)
	// JudgeGang gives the verdict on a gang that has ended. It must be set before any gang is changed.
	JudgeGang func(*job.Gang) blame.Judgement
}

// NotFound is the error for something that does not exist.
type NotFound string

func (e NotFound) Error() string { return "there is no " + string(e) }

// Conflict is the error for a request that the present state rules out.
type Conflict string

func (e Conflict) Error() string { return string(e) }

// IsNotFound reports whether err is a NotFound.
func IsNotFound(err error) bool {
	_, ok := errors.AsType[NotFound](err)
	return ok
}

// IsConflict reports whether err is a Conflict.
func IsConflict(err error) bool {
	_, ok := errors.AsType[Conflict](err)
	return ok
}

// sessionSettings are set once connected, since PgBouncer refuses them at start-up.
//
// The first two keep a frozen or unreachable orchestrator from holding a pool's
// lock. Compiling a query just in time costs more than any of ours takes to run.
const sessionSettings = `SET idle_in_transaction_session_timeout = '4s'; SET tcp_user_timeout = '4s'; SET jit = off`

// Open connects, and brings the schema up to date.
func Open(ctx context.Context, url string) (*Store, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		cfg.MaxConns = 16
	}
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = 10 * time.Second
	}
	cfg.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return exec(ctx, conn, sessionSettings) }
	db, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("opening the database: %w", err)
	}
	migrating := stdlib.OpenDBFromPool(db)
	if err := errors.Join(migrations.Up(ctx, migrating), migrating.Close()); err != nil {
		db.Close()
		return nil, fmt.Errorf("opening the database: %w", err)
	}
	secrets, err := readSecrets(ctx, db)
	if err != nil {
		db.Close()
		return nil, err
	}
	return &Store{db: db, Secrets: secrets}, nil
}

// Close closes every connection.
func (s *Store) Close() { s.db.Close() }

// withoutFlush, in a FROM list, has the transaction commit without waiting for
// the disk. It is for what would simply be done again after a crash.
const withoutFlush = `set_config('synchronous_commit', 'off', true)`

// Clean makes text from outside fit to be stored. Postgres refuses NUL and invalid UTF-8.
func Clean(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\x00", "")
}

// clock reads Postgres's clock, the only one that decides anything.
func clock(ctx context.Context, q querier) (now time.Time, err error) {
	if err := q.QueryRow(ctx, `SELECT clock_timestamp()`).Scan(&now); err != nil {
		return now, fmt.Errorf("reading the database's clock: %w", err)
	}
	return now, nil
}

// Neither constructor can fail without a reader, a writer or a bad option.
var (
	compressor, _ = zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(256<<10))
	decompressor, _ = zstd.NewReader(nil)
)

// A Page selects a part of a list, in id order.
type Page struct {
	After int64
	Limit int // 0 is no limit
}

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
	err = exec(ctx, tx,
		`CREATE UNLOGGED TABLE write_probe AS SELECT rpad('', 1000)::char(1000) FROM generate_series(1, 200)`)
	if err != nil {
		return fmt.Errorf("the database takes no writes: %w", err)
	}
	return nil
}
