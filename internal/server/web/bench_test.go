package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/server/control"
	"gpusweep/internal/server/web"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// largeFleet is 1,000 nodes in 10 pools that have each run a job an hour for 1,000 hours.
const largeFleet = `
	SET session_replication_role = replica; -- skips the triggers and the foreign keys' checks
	INSERT INTO pools (name) SELECT 'p' || i FROM generate_series(0, 9) i;
	INSERT INTO nodes SELECT 'n' || i, 'p' || i % 10, '{}', '', '{}', '{}', true, now() FROM generate_series(0, 999) i;
	INSERT INTO sweeps (request_hash, description, submitter, link, commit, request) SELECT '', '', '', '', '', ''
	FROM generate_series(1, 2000);
	INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, state, canary, family,
		priority, turn)
		SELECT 1 + i / 500, 'c' || i / 50 % 300, '', '', 'work', '{"runner": "", "image": "", "conc": 1}', '{}', '{}', '',
			'succeeded', false, '', 0, 0
		FROM generate_series(0, 999999) i;
	INSERT INTO loads (attempt_id, job_id, job_config, node, purpose, state, class, fingerprint, failure, ended_at)
		SELECT gen_random_uuid(), 1 + i, 'c' || i / 50 % 300, 'n' || i % 1000, 'work',
			CASE WHEN failed THEN 'failed' ELSE 'succeeded' END,
			CASE WHEN failed THEN 'gpu-hang' ELSE '' END, CASE WHEN failed THEN left(md5((i % 61)::text), 12) ELSE '' END,
			CASE WHEN failed THEN '{"class": "gpu-hang"}'::json END, now() - (999999 - i) * interval '3.6 s'
		FROM generate_series(0, 999999) i, LATERAL (SELECT i % 23 = 0 AS failed) outcome;
	INSERT INTO attempts (id, node, open) SELECT attempt_id, node, false FROM loads;
	INSERT INTO tallies SELECT node, '', class, count(*), 3600 * count(*) FROM loads GROUP BY node, class`

// The target is 300 ms for every page.
func BenchmarkPages(b *testing.B) {
	url := pgtest.NewDatabase(b)
	st, err := store.Open(b.Context(), url)
	testrig.Check(b, err)
	defer st.Close()
	conn, err := pgx.Connect(b.Context(), url)
	testrig.Check(b, err)
	defer conn.Close(b.Context())
	pgtest.Exec(b, url, largeFleet)
	pgtest.Exec(b, url, resultsOfPasses)
	pgtest.Exec(b, url, "VACUUM ANALYZE") // as Postgres would have done over those hours

	// One attempt has an hour's samples of eight GPUs, shipped every ten seconds.
	var attempt string
	testrig.Check(b, conn.QueryRow(b.Context(), `
		UPDATE attempts SET token = '' WHERE id = (SELECT attempt_id FROM loads WHERE seq = 1) RETURNING id`).Scan(&attempt))
	for at, offset := 0, int64(0); at < 3600; at += 10 {
		var rows []byte
		for i := range 80 {
			rows = fmt.Appendf(rows, "%d.123,%d,812.5,250000,61\n", 1790000000+at+i/8, i%8)
		}
		in, err := st.Ingest(b.Context(),
			store.Chunk{Node: "n0", Attempt: job.AttemptID(attempt), File: journal.GPUFile, Offset: offset, Data: rows})
		testrig.Check(b, err)
		offset = in.Next
	}
	mux := http.NewServeMux()
	web.Register(mux, st, control.New(control.Config{}, st, nil))
	for _, page := range []string{
		"/", "/?pool=p3", "/nodes/n7",
		"/crashes", "/crashes?hours=168", "/crashes?hours=0", "/crashes?hours=0&class=gpu-hang&config=c7",
		"/crashes?hours=0&by=traits&pool=p3",
		"/attempts?hours=0", "/attempts?hours=0&state=failed", "/attempts?hours=0&node=n7&config=c7", "/attempts?node=n7",
		"/attempts/" + attempt, "/sweeps", "/sweeps/s9", "/jobs/j9",
		"/results", "/results?model=m3&price.b300=4", "/results?model=m3&rows=all", "/results?config=c7",
		"/results?published=true",
		"/results?image=vllm:2", "/results?gpu=h200&days=7", "/results/351?price.mi355x=3",
	} {
		b.Run(strings.Replace(page, attempt, "ID", 1), func(b *testing.B) {
			for b.Loop() {
				w := httptest.NewRecorder()
				mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, page, nil))
				if w.Code != http.StatusOK {
					b.Fatal(w.Body)
				}
			}
		})
	}
}
