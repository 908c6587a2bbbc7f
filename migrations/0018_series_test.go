package migrations

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"github.com/pressly/goose/v3"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

// resultsOfSchema12 has one point in three series: plain, on a shared server, and as an experiment with a grid's
// cell beside it. A second point has two DRAM budgets in one sweep, and one of those is not filed yet.
const resultsOfSchema12 = `
	INSERT INTO pools (name) VALUES ('p');
	INSERT INTO nodes VALUES ('n', 'p', '{}', '', '{}', '{}', true, now());
	INSERT INTO sweeps (request_hash, description, submitter, link, commit, request)
		VALUES ('', '', '', '', '', ''), ('', '', '', '', '', ''), ('', '', '', '', '', '\x%x');
	INSERT INTO series (key, config, model, gpu, framework, marks) SELECT i, 'c', 'm', 'b300', '', ''
		FROM generate_series(1, 5) i;
	CREATE TEMPORARY TABLE runs (id, sweep, series, conc, dram, variant, provenance) AS VALUES
		(1, 1, 1, 1, 0, NULL::jsonb, '{}'::jsonb),
		(2, 2, 2, 1, 0, 'null', '{"shared_server": {"number": 2, "job": "j2"}}'),
		(3, 3, 3, 1, 0, NULL, '{"experimental": true}'),
		(4, 3, 4, 1, 0,
			'[{"name": "env.B", "value": "2"}, {"name": "y", "value": "3"}, {"name": "image", "value": "i"}]',
			'{"experimental": true}'),
		(5, 1, 5, 2, 100, NULL, '{"experimental": true}'),
		(6, 1, 0, 2, 200, NULL, '{"experimental": true}');
	INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, variant, needs, placement, traits, state,
			canary, waits, family, priority, turn)
		SELECT sweep, 'c', '', '', 'work',
			jsonb_build_object('runner', 'b300', 'image', 'i', 'model', 'm', 'tp', 8, 'conc', conc,
				'total-cpu-dram-gb', dram),
			variant, '{"gpus": 8}', '{}', '', 'succeeded', false, false, '', 0, 0
		FROM runs ORDER BY id;
	INSERT INTO attempts (job_id, node, purpose, state, open, ended_at)
		SELECT id, 'n', 'work', 'succeeded', false, now() FROM jobs;
	INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics, series)
		SELECT a.id, j.id, true, provenance, point, 'docker', '{}', '{}', '{}', series
		FROM runs JOIN jobs j USING (id) JOIN attempts a ON a.job_id = j.id ORDER BY j.id`

func TestStoredResultsAreFiledAgain(t *testing.T) {
	t.Parallel()
	url := pgtest.NewDatabase(t)
	db, err := sql.Open("pgx", url)
	testrig.Check(t, err)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, inSQL)
	testrig.Check(t, err)
	_, err = provider.UpTo(t.Context(), 12)
	testrig.Check(t, err)
	request := zstd.EncodeTo(nil, []byte(`{"flags": {"x": "1"}, "env": {"A": "1"}}`))
	pgtest.Exec(t, url, fmt.Sprintf(resultsOfSchema12, request))

	testrig.Check(t, Up(t.Context(), db))

	plain := analysis.SeriesOf(&job.Result{Config: "c", Point: job.Point{Runner: "b300", Model: "m", TP: 8, Conc: 1}})
	var got string
	err = db.QueryRowContext(t.Context(), `
		SELECT string_agg(concat_ws(' ', 'series', series, 'of sweep', sweep, nullif(marks, ''),
			CASE WHEN key = $1 THEN 'is plain' WHEN history = $1 THEN 'beside plain' END,
			CASE WHEN has_siblings THEN 'with siblings' END, provenance -> 'flags', provenance -> 'env'), E'\n'
				ORDER BY r.id)
		FROM results r JOIN series s ON s.id = r.series`, plain.Key).Scan(&got)
	testrig.Check(t, err)
	const want = `series 1 of sweep 1 is plain
series 1 of sweep 2 is plain
series 3 of sweep 3 experimental beside plain {"x": "1"} {"A": "1"}
series 4 of sweep 3 experimental {"x": "1", "y": "3"} {"A": "1", "B": "2"}
series 5 of sweep 1 experimental with siblings
series 5 of sweep 1 experimental with siblings`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
