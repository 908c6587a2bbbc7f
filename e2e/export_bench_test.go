package e2e

import (
	"strings"
	"testing"
	"time"

	"gpusweep/internal/testrig/pgtest"
)

// manyResults is two sweeps of 50,000 results each, whose metrics have the usual size.
const manyResults = `
	INSERT INTO pools (name) VALUES ('p');
	INSERT INTO nodes (name, pool, labels, instance, facts, online, last_heartbeat)
	VALUES ('n', 'p', '{}', '', '{}', false, now());
	INSERT INTO sweeps (request_hash, description, submitter, link, commit, request) SELECT '', '', '', '', '', ''
	FROM generate_series(1, 2);
	INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, state, canary, family,
		priority, turn)
		SELECT 1 + i % 2, 'c' || i / 100, 'r', 'arm' || i / 10, 'work',
			jsonb_build_object('runner', 'cluster:b300-nv', 'image', 'vllm/vllm-openai:v0.26.0', 'model', 'org/Kimi-K2.6', 'tp', 8, 'conc', 1 + i % 10),
			'{}', '{}', '', 'succeeded', false, '', 0, 0
		FROM generate_series(1, 100000) i;
	WITH ended AS (
		INSERT INTO loads (attempt_id, job_id, node, purpose, state, ended_at)
		SELECT gen_random_uuid(), id, 'n', 'work', 'succeeded', now() FROM jobs
		RETURNING attempt_id, node)
	INSERT INTO attempts (id, node, open) SELECT *, false FROM ended;
	INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics)
		SELECT a.attempt_id, j.id, true, '{"recipe": "r", "driver": "native"}', j.point, 'docker',
			jsonb_build_object('throughput_per_gpu', random() * 1e4, 'interactivity', random() * 100, 'ttft_seconds', random(), 'requests', 500),
			'{}', json_build_object('padding', repeat(md5(j.id::text), 180))
		FROM loads a JOIN jobs j ON j.id = a.job_id`

// The targets are 3 s and 100 MB. Postgres settles on a plan at a query's sixth run, so this makes eight.
func BenchmarkExport(b *testing.B) {
	c := startCluster(b)
	pgtest.Exec(b, c.databaseURL(), manyResults)
	pgtest.Exec(b, c.databaseURL(), "VACUUM ANALYZE")
	var slowest time.Duration
	for range 8 {
		began := time.Now()
		text := c.run("results", "s1", "--format", "csv").wants(0).stdout
		slowest = max(slowest, time.Since(began))
		if rows := strings.Count(text, "\n") - 1; rows != 50_000 {
			b.Fatalf("the export has %d rows", rows)
		}
	}
	_, peak := memoryOf(c.server.PID())
	b.ReportMetric(slowest.Seconds(), "slowest-s")
	b.ReportMetric(peak, "peak-MB")
}
