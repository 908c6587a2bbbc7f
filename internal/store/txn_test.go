package store

import (
	"errors"
	"slices"
	"testing"

	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestStatementsSentLaterCommitOrFailTogether(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, err := Open(ctx, pgtest.NewDatabase(t))
	testrig.Check(t, err)
	defer s.Close()
	const add = `INSERT INTO pools (name) VALUES ($1)`
	for name, c := range map[string]struct {
		rest    func(*txn) error
		commits bool
	}{
		"nothing more":       {func(*txn) error { return nil }, true},
		"the caller fails":   {func(tx *txn) error { return errors.Join(exec(ctx, tx, `SELECT`), Conflict("no")) }, false},
		"a later one fails":  {func(tx *txn) error { tx.later(add, nil); return nil }, false},
		"an error is missed": {func(tx *txn) error { tx.later(add, nil); _, _ = clock(ctx, tx); return nil }, false},
		"a failure is undone": {func(tx *txn) error {
			cause, err := tx.try(ctx, func() error { tx.later(add, "undone"); tx.later(add, nil); return nil })
			if !unstorable(cause) {
				t.Errorf("the cause is %v", cause)
			}
			return err
		}, true},
	} {
		_, err := transact(ctx, s, func(tx *txn) (struct{}, error) {
			tx.later(add, name)
			return struct{}{}, c.rest(tx)
		})
		stored, readErr := queryColumn[string](ctx, s.db, `SELECT name FROM pools`)
		testrig.Check(t, readErr)
		if (err == nil) != c.commits || slices.Contains(stored, name) != c.commits || slices.Contains(stored, "undone") {
			t.Errorf("%s: got %v, and stored %q", name, err, stored)
		}
	}
}
