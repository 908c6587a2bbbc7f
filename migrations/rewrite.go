package migrations

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
)

// A rewrite converts rows in Go. It works in batches, so a table of any size takes little memory.
type rewrite[Old, New any] struct {
	// query selects two columns: a bigint that identifies the row, and an Old in JSON.
	query string
	// convert returns what to store for one row.
	convert func(Old) (New, error)
	// update stores a batch. It reads the table batch(key bigint, value json), whose values are each a New.
	// It follows the WITH clause that defines that table, and may continue it.
	update string
}

const fetchBatch = `FETCH 500 FROM rewritten`

// Run converts every row that the query selects. The query does not see the updates.
func (r rewrite[Old, New]) Run(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, `DECLARE rewritten NO SCROLL CURSOR FOR `+r.query); err != nil {
		return err
	}
	update := `WITH batch (key, value) AS (SELECT * FROM unnest($1::bigint[], $2::text[]::json[])) ` + r.update
	for {
		keys, values, err := r.nextBatch(ctx, tx)
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			_, err := tx.ExecContext(ctx, `CLOSE rewritten`)
			return err
		}
		if _, err := tx.ExecContext(ctx, update, keys, values); err != nil {
			return err
		}
	}
}

// nextBatch reads and converts the next rows. It returns none at the end.
func (r rewrite[Old, New]) nextBatch(ctx context.Context, tx *sql.Tx) (keys []int64, values []string, err error) {
	rows, err := tx.QueryContext(ctx, fetchBatch)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var key int64
		var stored []byte
		if err := rows.Scan(&key, &stored); err != nil {
			return nil, nil, err
		}
		value, err := r.convertJSON(stored)
		if err != nil {
			return nil, nil, fmt.Errorf("converting row %d: %w", key, err)
		}
		keys = append(keys, key)
		values = append(values, string(value))
	}
	return keys, values, rows.Err()
}

func (r rewrite[Old, New]) convertJSON(stored []byte) ([]byte, error) {
	var old Old
	if err := json.Unmarshal(stored, &old); err != nil {
		return nil, err
	}
	converted, err := r.convert(old)
	if err != nil {
		return nil, err
	}
	return json.Marshal(converted)
}
