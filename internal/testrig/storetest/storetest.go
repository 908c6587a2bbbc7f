// Package storetest gives each test a database that has the current schema already.
// It is apart from pgtest because the store's own tests import that.
package storetest

import (
	"context"
	"testing"

	"gpusweep/internal/store"
	"gpusweep/internal/testrig/pgtest"
)

var migrated = pgtest.Template(func(url string) error {
	s, err := store.Open(context.Background(), url)
	if err == nil {
		s.Close()
	}
	return err
})

// NewDatabase returns the URL of a migrated database with nothing in it. TestMain must call pgtest.Main.
func NewDatabase(t testing.TB) string {
	t.Helper()
	return migrated(t)
}
