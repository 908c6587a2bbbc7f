// Package pgtest gives each test its own database on a real Postgres. A package's tests share one private cluster.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/server/embedded"
	"gpusweep/internal/testrig"
)

// settings trade durability, which no test of the shared cluster needs, for speed. They also
// leave room for the connection pools of many orchestrators at once.
var settings = []string{
	"fsync=off", "full_page_writes=off", "wal_level=minimal", "max_wal_senders=0", "max_connections=500",
}

var (
	// cluster starts on first use, so that tests that need no database do not wait for one.
	cluster = sync.OnceValues(start)
	// stop undoes whatever start has done.
	stop      = func() {}
	databases atomic.Int64
)

func start() (*embedded.Postgres, error) {
	dir, err := os.MkdirTemp("", "gpusweep-test-")
	if err != nil {
		return nil, err
	}
	stop = func() { os.RemoveAll(dir) }
	if err := os.Chmod(dir, 0o711); err != nil { // under root, Postgres is another user
		return nil, err
	}
	pg, err := embedded.StartPostgres(context.Background(), filepath.Join(dir, "pg"), settings...)
	if err != nil {
		return nil, err
	}
	stop = func() {
		pg.Stop()
		os.RemoveAll(dir)
	}
	return pg, nil
}

// Main runs a package's tests, and then removes their cluster. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	stop()
}

// NewDatabase returns the URL of an empty database.
func NewDatabase(t testing.TB) string {
	t.Helper()
	_, url, err := create("template0")
	testrig.Check(t, err)
	return url
}

// Template returns a function that gives a test the URL of a database as prepare leaves it. Only the first
// call runs prepare, which must close its connections. The others copy its work, which is much faster.
func Template(prepare func(url string) error) func(testing.TB) string {
	prepared := sync.OnceValues(func() (string, error) {
		name, url, err := create("template0")
		if err != nil {
			return "", err
		}
		return name, prepare(url)
	})
	return func(t testing.TB) string {
		t.Helper()
		template, err := prepared()
		testrig.Check(t, err)
		_, url, err := create(template)
		testrig.Check(t, err)
		return url
	}
}

// create makes a copy of a template.
func create(template string) (name, url string, err error) {
	pg, err := cluster()
	if err != nil {
		return "", "", err
	}
	name = fmt.Sprint("test", databases.Add(1))
	err = exec(context.Background(), pg.URL("postgres"), "CREATE DATABASE "+name+" TEMPLATE "+template)
	return name, pg.URL(name), err
}

// Exec runs SQL behind the product's back, as to let time pass.
func Exec(t testing.TB, url, sql string) {
	t.Helper()
	testrig.Check(t, exec(t.Context(), url, sql))
}

func exec(ctx context.Context, url, sql string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
