package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A querier is a transaction or the pool.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func exec(ctx context.Context, q querier, sql string, args ...any) error {
	_, err := q.Exec(ctx, sql, args...)
	return err
}

// queryRows runs a query, and scans each column into the field of T that has its name, ignoring case and
// underscores, or that has it as its db tag. Embedded structs are searched too, and where two fields
// have one name the later wins. A field may lack a column, but every column needs an exported field.
func queryRows[T any](ctx context.Context, q querier, sql string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, sql, args...) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowToStructByNameLax[T])
}

// queryRow is queryRows for a query that has one row. Without a row, it returns pgx.ErrNoRows.
func queryRow[T any](ctx context.Context, q querier, sql string, args ...any) (T, error) {
	rows, _ := q.Query(ctx, sql, args...) // CollectOneRow returns the error
	return pgx.CollectOneRow(rows, pgx.RowToStructByNameLax[T])
}

// queueRow is queryRow for a query that travels in a batch.
func queueRow[T any](batch *pgx.Batch, dest *T, sql string, args ...any) {
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		*dest, err = pgx.CollectOneRow(rows, pgx.RowToStructByNameLax[T])
		return err
	})
}

// queryColumn runs a query that has one column.
func queryColumn[T any](ctx context.Context, q querier, sql string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, sql, args...) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

// onlyOne takes the outcome of a lookup, and returns its one item.
func onlyOne[T any](items []T, err error, what string, name any) (*T, error) {
	if err != nil {
		return nil, fmt.Errorf("looking up %s %v: %w", what, name, err)
	}
	if len(items) == 0 {
		return nil, NotFound(fmt.Sprint(what, " ", name))
	}
	return &items[0], nil
}
