package web_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/control"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
	"gpusweep/internal/web"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// largeFleet is 1,000 nodes in 10 pools that have each run a job an hour for 1,000 hours.
const largeFleet = `
	SET session_replication_role = replica; -- skips the foreign keys' checks
	INSERT INTO pools (name) SELECT 'p' || i FROM generate_series(0, 9) i;
	INSERT INTO nodes SELECT 'n' || i, 'p' || i % 10, '{}', '', '{}', '{}', true, now() FROM generate_series(0, 999) i;
	INSERT INTO sweeps (request_hash, description, submitter, link, commit, request) SELECT '', '', '', '', '', '' FROM generate_series(1, 2000);
	INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, state, canary, waits, family, priority, turn)
		SELECT 1 + i / 500, 'c' || i / 50 % 300, '', '', 'work', '{"runner": "", "image": "", "conc": 1}', '{}', '{}', '', 'succeeded', false, false, '', 0, 0
		FROM generate_series(0, 999999) i;
	INSERT INTO attempts (job_id, node, purpose, state, class, open, ended_at)
		SELECT 1 + i, 'n' || i % 1000, 'work', CASE WHEN i % 23 = 0 THEN 'failed' ELSE 'succeeded' END, CASE WHEN i % 23 = 0 THEN 'gpu-hang' ELSE '' END,
			false, now() - (999999 - i) * interval '3.6 s'
		FROM generate_series(0, 999999) i;
	INSERT INTO tallies SELECT node, '', class, count(*), 3600 * count(*) FROM attempts GROUP BY node, class;
	ANALYZE`

// The target is 300 ms for every page.
func BenchmarkPages(b *testing.B) {
	url := pgtest.NewDatabase(b)
	st, err := store.Open(b.Context(), url)
	testrig.Check(b, err)
	defer st.Close()
	conn, err := pgx.Connect(b.Context(), url)
	testrig.Check(b, err)
	defer conn.Close(b.Context())
	_, err = conn.Exec(b.Context(), largeFleet)
	testrig.Check(b, err)

	mux := http.NewServeMux()
	web.Register(mux, st, control.New(control.Config{}, st, nil))
	for _, page := range []string{"/", "/crashes", "/crashes?hours=168", "/attempts?node=n7", "/nodes/n7", "/sweeps", "/sweeps/s9", "/jobs/j9"} {
		b.Run(page, func(b *testing.B) {
			for b.Loop() {
				w := httptest.NewRecorder()
				if mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, page, nil)); w.Code != http.StatusOK {
					b.Fatal(w.Body)
				}
			}
		})
	}
}
