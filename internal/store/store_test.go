package store

import (
	"testing"
	"time"

	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestNewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	url := pgtest.NewDatabase(t)
	s, err := Open(t.Context(), url)
	testrig.Check(t, err)
	s.Close()
	pgtest.Exec(t, url, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`)
	_, err = Open(t.Context(), url)
	testrig.WantError(t, err, "run a newer release")
}

func TestDatabaseThatTakesNoWritesFailsItsCheck(t *testing.T) {
	t.Parallel()
	s, err := Open(t.Context(), pgtest.NewDatabase(t))
	testrig.Check(t, err)
	defer s.Close()
	testrig.Check(t, s.Check(t.Context()))

	testrig.Check(t, exec(t.Context(), s.db, `
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = on', current_database()); END $$`))
	s.db.Reset()
	s.probe.at = time.Time{}
	testrig.WantError(t, s.Check(t.Context()), "takes no writes", "read-only")
}

// Postgres ends a transaction that is left idle, as it is by an orchestrator that is starved of CPU.
func TestTransactionThatWasEndedForIdlingStartsOver(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, err := Open(ctx, pgtest.NewDatabase(t))
	testrig.Check(t, err)
	defer s.Close()
	tries := 0
	testrig.Check(t, s.inTransaction(ctx, func(tx *txn) error {
		tries++
		tx.later(`INSERT INTO pools (name) VALUES ('p')`)
		if tries > 1 {
			return nil
		}
		if err := exec(ctx, tx, `SET idle_in_transaction_session_timeout = '1ms'`); err != nil {
			return err
		}
		testrig.Eventually(t, "Postgres to end the session", func() bool {
			tag, err := s.db.Exec(ctx, `SELECT FROM pg_stat_activity WHERE pid = $1`, tx.conn.Conn().PgConn().PID())
			return err == nil && tag.RowsAffected() == 0
		})
		_, err := clock(ctx, tx)
		return err
	}))
	if _, err := s.Pool(ctx, "p"); err != nil || tries != 2 {
		t.Errorf("after %d tries, reading what was written gives %v", tries, err)
	}
}
