// Package pgtest gives each test its own database on a real Postgres.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/server/embedded"
	"gpusweep/internal/testrig"
)

var (
	cluster   *embedded.Postgres
	databases atomic.Int64
)

// Main runs a package's tests with a private cluster. Call it from TestMain.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "gpusweep-test-")
	if err == nil {
		err = os.Chmod(dir, 0o711) // under root, Postgres is another user
	}
	if err == nil {
		cluster, err = embedded.StartPostgres(context.Background(), filepath.Join(dir, "pg"), "fsync=off")
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
		cluster.Stop()
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

// NewDatabase returns the URL of an empty database.
func NewDatabase(t testing.TB) string {
	name := fmt.Sprint("test", databases.Add(1))
	Exec(t, cluster.URL("postgres"), "CREATE DATABASE "+name)
	return cluster.URL(name)
}

// Exec runs SQL behind the product's back, as to let time pass.
func Exec(t testing.TB, url, sql string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	testrig.Check(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), sql)
	testrig.Check(t, err)
}
