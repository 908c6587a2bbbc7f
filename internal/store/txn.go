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
	store   *Store
	conn    *pgxpool.Conn
	waiting []*pgx.QueuedQuery
	// notices are for the store's Notify.
	notices []Notice
}

// transactionTries is how often a transaction is started before its error is the caller's.
const transactionTries = 5

// errStartOver has a transaction rolled back and run again.
var errStartOver = errors.New("the rows changed while their locks were being taken")

// inTransaction runs fn in a transaction, and again if Postgres rolled that back for no fault of fn's.
func (s *Store) inTransaction(ctx context.Context, fn func(*txn) error) (err error) {
	for range transactionTries {
		var again bool
		again, err = s.tryTransaction(ctx, fn)
		if !again || ctx.Err() != nil {
			break
		}
	}
	return err
}

// tryTransaction also reports whether the transaction is worth starting over: it
// lost a deadlock, or its connection before it could have committed. Postgres drops
// a connection that idles in a transaction, as that of a process starved of CPU does.
func (s *Store) tryTransaction(ctx context.Context, fn func(*txn) error) (again bool, err error) {
	conn, err := s.db.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()
	tx := &txn{store: s, conn: conn}
	tx.later(`BEGIN`)
	err = fn(tx)
	if err != nil {
		again = conn.Conn().IsClosed() || errors.Is(err, errStartOver)
	} else {
		err = tx.commit(ctx)
		again = pgconn.SafeToRetry(err)
	}
	if err == nil && len(tx.notices) > 0 && s.Notify != nil {
		s.Notify(tx.notices)
	}
	if err != nil && conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, `ROLLBACK`) // failing that, the pool closes the connection
	}
	const deadlock, idleTimeout = "40P01", "25P03"
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && (e.Code == deadlock || e.Code == idleTimeout) {
		again = true
	}
	return again, err
}

// transact is inTransaction for a function that returns a value.
func transact[T any](ctx context.Context, s *Store, fn func(*txn) (T, error)) (result T, err error) {
	err = s.inTransaction(ctx, func(tx *txn) (err error) {
		result, err = fn(tx)
		return err
	})
	return result, err
}

// later runs a statement ahead of the next one, or of the commit, which reports
// its error. The arguments are not read until then.
func (tx *txn) later(sql string, args ...any) {
	tx.waiting = append(tx.waiting, &pgx.QueuedQuery{SQL: sql, Arguments: args})
}

// scanLater is like later, for a statement with at most one row.
// That is scanned into dest, which otherwise stays as it is.
func (tx *txn) scanLater(dest any, sql string, args ...any) {
	query := &pgx.QueuedQuery{SQL: sql, Arguments: args}
	query.QueryRow(func(row pgx.Row) error { return row.Scan(dest) })
	tx.waiting = append(tx.waiting, query)
}

// send returns results of which only the statement's own is left to read.
func (tx *txn) send(ctx context.Context, sql string, args []any) pgx.BatchResults {
	ahead := tx.waiting
	batch := &pgx.Batch{QueuedQueries: tx.waiting}
	tx.waiting = nil
	batch.Queue(sql, args...)
	results := tx.conn.SendBatch(ctx, batch)
	for _, query := range ahead { // every later read repeats an error
		if query.Fn != nil {
			_ = query.Fn(results)
		} else {
			_, _ = results.Exec()
		}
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
	cause = fn()
	if cause == nil {
		cause = exec(ctx, tx, `RELEASE try`)
	}
	tx.waiting = nil
	if cause != nil {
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
