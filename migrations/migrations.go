// Package migrations is the schema's history. A released migration is never edited.
//
// A migration is a numbered file, in SQL or in Go. One in Go must do the same in every later release, so it
// declares its own types for the JSON that it reads and writes, and not those of the rest of the program.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"fmt"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed *.sql
var inSQL embed.FS

// inGo holds the migrations that are written in Go, by their numbers.
var inGo = map[int64]func(context.Context, *sql.Tx) error{
	14: convertAttempts,
	17: convertResults,
	18: refileSeries,
	21: listCredentials,
}

// lockWait is how many seconds an orchestrator waits for another that is migrating the same database.
const lockWait = 3600

// Up applies the migrations that a database lacks, each in one transaction.
// It refuses a database that a later release has migrated.
func Up(ctx context.Context, db *sql.DB) error {
	provider, err := newProvider(db)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err == nil && current > known {
		return fmt.Errorf("its schema is version %d, and this orchestrator knows only %d; run a newer release",
			current, known)
	}
	return err
}

func newProvider(db *sql.DB) (*goose.Provider, error) {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, lockWait))
	if err != nil {
		return nil, err
	}
	options := []goose.ProviderOption{goose.WithSessionLocker(locker)}
	for version, migrate := range inGo {
		options = append(options, goose.WithGoMigrations(goMigration(version, migrate)))
	}
	return goose.NewProvider(goose.DialectPostgres, db, inSQL, options...)
}

// goMigration lets a migration compute for as long as it needs between its statements.
func goMigration(version int64, migrate func(context.Context, *sql.Tx) error) *goose.Migration {
	return goose.NewGoMigration(version, &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
			return err
		}
		return migrate(ctx, tx)
	}}, nil)
}
