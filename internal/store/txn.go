package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A txn is a transaction that saves round trips, which are most of what a busy
// orchestrator waits for: a statement whose result nobody reads can travel with the next.
type txn struct {
	conn    *pgxpool.Conn
	waiting []*pgx.QueuedQuery
}

// transact runs fn in a transaction, and again if it lost a deadlock.
func transact[T any](ctx context.Context, s *Store, fn func(*txn) (T, error)) (result T, err error) {
	for range 5 {
		err = s.db.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
			tx := &txn{conn: conn}
			tx.later(`BEGIN`)
			if result, err = fn(tx); err == nil {
				err = tx.commit(ctx)
			}
			if err != nil && conn.Conn().PgConn().TxStatus() != 'I' {
				_, _ = conn.Exec(ctx, `ROLLBACK`) // failing that, the pool closes the connection
			}
			return err
		})
		if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != "40P01" {
			break
		}
	}
	return result, err
}

// later runs a statement ahead of the next one, or of the commit, which reports
// its error. The arguments are not read until then.
func (tx *txn) later(sql string, args ...any) {
	tx.waiting = append(tx.waiting, &pgx.QueuedQuery{SQL: sql, Arguments: args})
}

// send returns results of which only the statement's own is left to read.
func (tx *txn) send(ctx context.Context, sql string, args []any) pgx.BatchResults {
	batch, ahead := &pgx.Batch{QueuedQueries: tx.waiting}, len(tx.waiting)
	tx.waiting = nil
	batch.Queue(sql, args...)
	results := tx.conn.SendBatch(ctx, batch)
	for range ahead {
		_, _ = results.Exec() // every later read repeats the error
	}
	return results
}

func (tx *txn) commit(ctx context.Context) error {
	tag, err := tx.Exec(ctx, `COMMIT`)
	if err == nil && tag.String() == "ROLLBACK" {
		return pgx.ErrTxCommitRollback
	}
	return err
}

// try runs fn and, if it fails, undoes only what fn did and returns why.
func (tx *txn) try(ctx context.Context, fn func() error) (cause, err error) {
	if err := exec(ctx, tx, `SAVEPOINT try`); err != nil {
		return nil, err
	}
	if cause = fn(); cause == nil {
		cause = exec(ctx, tx, `RELEASE try`)
	}
	if tx.waiting = nil; cause != nil {
		_, err = tx.conn.Exec(ctx, `ROLLBACK TO try`)
	}
	return cause, err
}

// copyFrom inserts many rows.
func (tx *txn) copyFrom(ctx context.Context, table string, columns []string, rows [][]any) error {
	if err := exec(ctx, tx, `SELECT`); err != nil { // COPY cannot be part of a batch
		return err
	}
	_, err := tx.conn.CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromRows(rows))
	return err
}

func (tx *txn) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	results := tx.send(ctx, sql, args)
	tag, err := results.Exec()
	return tag, cmp.Or(err, results.Close())
}

func (tx *txn) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results := tx.send(ctx, sql, args)
	rows, err := results.Query()
	return lastRows{rows, results}, err
}

func (tx *txn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return lastRow{tx.send(ctx, sql, args)}
}

type lastRows struct {
	pgx.Rows
	batch pgx.BatchResults
}

func (r lastRows) Close() {
	r.Rows.Close()
	_ = r.batch.Close() // Err has said it, or the commit will
}

type lastRow struct{ batch pgx.BatchResults }

func (r lastRow) Scan(dest ...any) error {
	return cmp.Or(r.batch.QueryRow().Scan(dest...), r.batch.Close())
}
