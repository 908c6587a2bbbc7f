// Package store is all of the SQL. Each method is one transaction, and any
// number of orchestrators may call them at once.
//
// Locks are taken in one order: a pool's advisory lock, then jobs, then attempts.
package store

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"gpusweep/internal/job"
	"gpusweep/internal/submission"
	"gpusweep/migrations"
)

// A Store is a connection pool to the one source of truth.
type Store struct {
	db *pgxpool.Pool
	// These only save work.
	planners   *lru.Cache[job.SweepID, submission.Planner]
	views      sync.Map // of *view
	provenArms *lru.Cache[string, struct{}]
}

// NotFound is the error for something that does not exist.
type NotFound string

func (e NotFound) Error() string { return "there is no " + string(e) }

// Conflict is the error for a request that the present state rules out.
type Conflict string

func (e Conflict) Error() string { return string(e) }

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
	// A frozen orchestrator must not keep a pool's lock from the others.
	cfg.ConnConfig.RuntimeParams["idle_in_transaction_session_timeout"] = "4s"
	cfg.ConnConfig.RuntimeParams["tcp_user_timeout"] = "4s"
	cfg.ConnConfig.RuntimeParams["jit"] = "off" // it costs more than any of these queries
	db, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, db); err != nil {
		db.Close()
		return nil, fmt.Errorf("opening the database: %w", err)
	}
	return &Store{db: db, planners: newCache[job.SweepID, submission.Planner](16), provenArms: newCache[string, struct{}](50_000)}, nil
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // it fails only for a size of 0
	return cache
}

func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(pool), migrations.FS, goose.WithSessionLocker(locker))
	if err != nil {
		return err
	}
	defer provider.Close()
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err == nil && current > known {
		return fmt.Errorf("its schema is version %d, and this orchestrator knows only %d; run a newer release", current, known)
	}
	return err
}

// Close closes every connection.
func (s *Store) Close() { s.db.Close() }

// Ping makes a round trip to the database.
func (s *Store) Ping(ctx context.Context) error { return s.db.Ping(ctx) }

// unhurried, in a FROM list, has the transaction commit without waiting for
// the disk. It is for what would simply be done again after a crash.
const unhurried = `set_config('synchronous_commit', 'off', true)`

// lockPool serialises dispatch, expiry and verdicts within a pool.
func lockPool(tx *txn, pool string) {
	tx.later(`SELECT pg_advisory_xact_lock(hashtextextended('gpusweep pool ' || $1, 0))`, pool)
}

// clock reads Postgres's clock, the only one that decides anything.
func clock(ctx context.Context, q querier) (now time.Time, err error) {
	err = q.QueryRow(ctx, `SELECT clock_timestamp()`).Scan(&now)
	return now, err
}

// clean makes text from outside fit for a text column.
func clean(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\x00", "")
}

// Neither constructor can fail without a reader, a writer or a bad option.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(256<<10))
	decompressor, _ = zstd.NewReader(nil)
)

// A Page selects a part of a list, in id order.
type Page struct {
	After int64
	Limit int // 0 is no limit
}
