package migrations

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// schema12 returns the recorded database of schema 12, after some changes to it.
func schema12(t testing.TB, changes string) *sql.DB {
	dump, err := os.ReadFile(filepath.Join(testrig.Root(), "e2e", "testdata", "schema-12", "dump.sql"))
	testrig.Check(t, err)
	url := pgtest.NewDatabase(t)
	pgtest.Exec(t, url, string(dump))
	pgtest.Exec(t, url, changes)
	db, err := sql.Open("pgx", url)
	testrig.Check(t, err)
	t.Cleanup(func() { testrig.Check(t, db.Close()) })
	return db
}

// replaceInPlan returns the statement that edits the plans of a job's attempts.
func replaceInPlan(job int, from, to string) string {
	return fmt.Sprintf(`UPDATE attempts SET plan = replace(plan::text, '%s', '%s')::json WHERE job_id = %d;`,
		from, to, job)
}

// labelOf returns the query for the sizes of a job's result, with any flag and warning.
func labelOf(job int) string {
	return fmt.Sprintf(`
		SELECT concat_ws(' ', 'tp' || (point ->> 'tp'), 'pp' || (point ->> 'pp'),
			summary #>> '{work,differs}', warnings[1])
		FROM results WHERE job_id = %d`, job)
}

// The end-to-end tests cover what the dump holds. These are the rows that it lacks.
func TestUncommonRowsAreMigrated(t *testing.T) {
	t.Parallel()
	// j36 is the second load of g7, whose head is on a and whose other member is on b.
	const gang7 = `
		SELECT (SELECT string_agg(state || ' ' || open, ', ' ORDER BY node) FROM attempts WHERE job_id = 36)
			|| '; ' || (verdict ->> 'cause') || '; ' || (SELECT state FROM jobs WHERE id = 36)
		FROM gangs WHERE id = 7`
	for name, tc := range map[string]struct {
		before  string
		version int64
		query   string
		want    string
	}{
		"a member that has failed before the verdict is let off": {
			before: `UPDATE attempts SET state = 'failed', open = false, action = 'none', ended_at = now(),
				failure = '{"action": "score"}' WHERE job_id = 36 AND node = 'a'`,
			version: 13, query: gang7, want: "cancelled false, cancelled false; cancelled; queued",
		},
		"a gang between two loads has passed": {
			before: `UPDATE attempts SET state = 'succeeded', ended_at = now() WHERE job_id = 36 AND node = 'a';
				UPDATE jobs SET state = 'succeeded' WHERE id = 36`,
			version: 13, query: gang7, want: "succeeded false, succeeded false; passed; succeeded",
		},
		"a cancelled job that was still stopping stays cancelled": {
			before: `UPDATE attempts SET unwanted = true WHERE job_id = 36;
				UPDATE jobs SET state = 'cancelled' WHERE id = 36`,
			version: 13, query: gang7, want: "cancelled false, cancelled false; cancelled; cancelled",
		},
		"a failure that was still being cleaned up stands": {
			before:  `UPDATE attempts SET open = true WHERE node = 'y'`,
			version: 13, query: `SELECT state || ' ' || open FROM attempts WHERE node = 'y'`, want: "failed false",
		},
		"an open attempt ends when its node was last heard": {
			before:  `UPDATE nodes SET last_heartbeat = '2030-01-01Z' WHERE name = 'f'`,
			version: 13, query: `SELECT ended_at = '2030-01-01Z' FROM attempts WHERE node = 'f'`, want: "true",
		},
		"a failure that quotes a NUL gets a fingerprint": {
			before:  `UPDATE attempts SET fingerprint = '', failure = '{"message": "a\u0000b"}' WHERE node = 'y'`,
			version: 14, query: `SELECT length(fingerprint) FROM attempts WHERE node = 'y'`, want: "12",
		},
		"stages are put in order and timed": {
			before: `UPDATE attempts SET stages = '[{"stage": "server", "at": "2027-01-01T00:00:02.5Z"},
				{"stage": "sandbox", "at": "2027-01-01T00:00:00Z"}]' WHERE node = 'y'`,
			version: 14,
			query:   `SELECT (stages -> 0) - 'at' FROM attempts WHERE node = 'y'`,
			want:    `{"stage": "sandbox", "seconds": 2.5}`,
		},
		"a script keeps its server's timeout": {
			before: `UPDATE attempts SET plan = jsonb_set(plan::jsonb, '{server,ready,timeout_s}', '77')::json
				WHERE job_id = 18`,
			version: 14,
			query:   `SELECT plan #>> '{workload,script,ready_timeout_s}' FROM attempts WHERE job_id = 18`,
			want:    "77",
		},
		"AIPerf's command loses its readiness": {
			before: `UPDATE attempts SET plan = jsonb_set(plan::jsonb, '{workload,client}',
				'{"argv": ["aiperf"], "ready": {"timeout_s": 0}}')::json WHERE job_id = 13`,
			version: 14,
			query:   `SELECT plan #>> '{workload,client}' FROM attempts WHERE job_id = 13`,
			want:    `{"argv":["aiperf"]}`,
		},
		"a proxy gets an address": {
			before: `UPDATE attempts SET plan = jsonb_set(plan::jsonb, '{member,processes}',
				'[{"proxy": {"port": 8000}}]')::json WHERE job_id = 17`,
			version: 14,
			query:   `SELECT plan #>> '{member,processes}' FROM attempts WHERE job_id = 17`,
			want:    `[{"proxy":{"listen":":8000"}}]`,
		},
		"a result is labelled with the sizes that ran": {
			before:  replaceInPlan(1, `"--tensor-parallel-size","8"`, `"-tp","4","-pp","2"`),
			version: 17, query: labelOf(1), want: "tp4 pp2",
		},
		"a result that was divided by the wrong GPUs is flagged": {
			before:  replaceInPlan(1, `"--tensor-parallel-size","8"`, `"-tp","4"`),
			version: 17, query: labelOf(1),
			want: "tp8 pp1 true its per-GPU figures are wrong: " +
				"the agg workers ran as 1xtp4, on 4 GPUs, and are counted as 8",
		},
		"a gang's earlier load is labelled from another member's plan, with its row's jobs": {
			before:  replaceInPlan(36, `"--tensor-parallel-size","8"`, `"-tp","4","-pp","2"`),
			version: 17,
			query: `SELECT concat_ws(' ', r.point #>> '{decode,pp}', j.point #>> '{decode,pp}', j.point ->> 'conc')
				FROM results r, jobs j WHERE r.job_id = 35 AND j.id = 37`,
			want: "2 2 4",
		},
		"GPUs that a multi-node recipe leaves idle still count": {
			before:  replaceInPlan(15, `"--tensor-parallel-size","8"`, `"-tp","2"`),
			version: 17,
			query: `SELECT concat_ws(' ', point #>> '{decode,tp}', point #>> '{decode,launched-gpus}', warnings[1])
				FROM results WHERE job_id = 15`,
			want: "2 8",
		},
		"GPUs that an override left idle do not": {
			before: replaceInPlan(15, `"--tensor-parallel-size","8"`, `"-tp","2"`) +
				`UPDATE results SET provenance = provenance || '{"experimental": true}'`,
			version: 17,
			query:   `SELECT summary #>> '{work,differs}' FROM results WHERE job_id = 15`, want: "true",
		},
		"a latency that is not a number is left out": {
			before: `UPDATE results SET metrics = '{"median_ttft": 2, "p90_ttft": "n/a", "hw": "\u0000"}'
				WHERE id = 1`,
			version: 17, query: `SELECT latency FROM results WHERE id = 1`, want: `{"ttft": {"p50": 2}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := schema12(t, tc.before)
			provider, err := newProvider(db)
			testrig.Check(t, err)
			_, err = provider.UpTo(t.Context(), tc.version)
			testrig.Check(t, err)
			var got string
			testrig.Check(t, db.QueryRowContext(t.Context(), tc.query).Scan(&got))
			if got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

// copies adds some jobs that have succeeded, each with an attempt and a result, by copying those of the dump.
const copies = `
	CREATE TEMPORARY TABLE copies AS
	SELECT r.id AS result, r.job_id AS job, r.attempt_id AS attempt, gen_random_uuid() AS id,
		1000 + row_number() OVER () AS n
	FROM results r JOIN attempts a ON a.id = r.attempt_id AND a.job_id = r.job_id AND a.gang IS NULL,
		generate_series(1, %[1]d)
	ORDER BY generate_series LIMIT %[1]d;
	INSERT INTO jobs (id, sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, state, canary,
		waits, family, priority, turn, ended_at) OVERRIDING SYSTEM VALUE
	SELECT n, sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, state, false, false,
		family, priority, turn, ended_at
	FROM copies JOIN jobs j ON j.id = job;
	INSERT INTO attempts (id, job_id, node, purpose, state, open, plan, stages, created_at, ended_at)
	SELECT c.id, n, node, purpose, state, open, plan, stages, created_at, ended_at
	FROM copies c JOIN attempts a ON a.id = attempt;
	INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics,
		environment)
	SELECT c.id, n, accepted, provenance, point, sandbox, summary, warnings, metrics, environment
	FROM copies c JOIN results r ON r.id = result;
	ANALYZE`

// BenchmarkUpgradeFromSchema12 reports how long each migration takes on 50,000 attempts.
func BenchmarkUpgradeFromSchema12(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		provider, err := newProvider(schema12(b, fmt.Sprintf(copies, 50_000)))
		testrig.Check(b, err)
		b.StartTimer()
		applied, err := provider.Up(b.Context())
		testrig.Check(b, err)
		for _, m := range applied {
			b.ReportMetric(m.Duration.Seconds(), fmt.Sprintf("s/migration-%d", m.Source.Version))
		}
	}
}
