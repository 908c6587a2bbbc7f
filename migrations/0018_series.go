package migrations

import (
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"strings"

	"github.com/klauspost/compress/zstd"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// refileSeries files every result under the series that the one meaning of "the same point" gives it.
func refileSeries(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `
		-- The key of the series in which the same point is run as its config has it.
		ALTER TABLE series ADD history text NOT NULL DEFAULT '';
		-- Some sweep has measured several arms that differ only in their setups, such as their DRAM budgets.
		ALTER TABLE series ADD has_siblings boolean NOT NULL DEFAULT false;
		-- The sweep of the result's job. It is set together with the series.
		ALTER TABLE results ADD sweep bigint NOT NULL DEFAULT 0`)
	if err != nil {
		return err
	}
	if err := recordOverrides18(ctx, tx); err != nil {
		return err
	}
	if err := fileResults(ctx, tx); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		CREATE INDEX series_by_history ON series (history);
		CREATE INDEX results_by_series_and_sweep ON results (series, sweep) WHERE series <> 0;
		CREATE INDEX results_by_launch ON results ((provenance ->> 'launch'), id) WHERE accepted`)
	return err
}

// overrides18 is the flags and variables that a sweep's request gave to its servers.
type overrides18 struct {
	Flags map[string]string `json:"flags,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
}

// recordOverrides18 gives each experimental result the flags and variables of its sweep's request and of its
// grid's cell.
func recordOverrides18(ctx context.Context, tx *sql.Tx) error {
	decompressor, err := zstd.NewReader(nil)
	if err != nil {
		return err
	}
	defer decompressor.Close()
	return rewrite[[]byte, overrides18]{
		query: `
			SELECT id, to_json(encode(request, 'base64')) FROM sweeps WHERE id IN (
				SELECT sweep_id FROM jobs j JOIN results r ON r.job_id = j.id
				WHERE r.provenance ->> 'experimental' = 'true')`,
		convert: func(packed []byte) (overrides18, error) {
			// A request that cannot be read costs its history a few words, and must not stop the upgrade.
			var overrides overrides18
			request, _ := decompressor.DecodeAll(packed, nil)
			_ = json.Unmarshal(request, &overrides)
			unstorable := func(name, value string) bool { return strings.ContainsRune(name+value, 0) }
			maps.DeleteFunc(overrides.Flags, unstorable)
			maps.DeleteFunc(overrides.Env, unstorable)
			return overrides, nil
		},
		update: `
			UPDATE results r SET provenance = provenance || jsonb_strip_nulls(jsonb_build_object(
				'flags', nullif(coalesce(batch.value::jsonb -> 'flags', '{}') || coalesce(varied.flags, '{}'), '{}'),
				'env', nullif(coalesce(batch.value::jsonb -> 'env', '{}') || coalesce(varied.env, '{}'), '{}')))
			FROM batch JOIN jobs j ON j.sweep_id = batch.key, LATERAL (
				SELECT
					jsonb_object_agg(name, v.value) FILTER (WHERE name <> 'image' AND name NOT LIKE 'env.%') AS flags,
					jsonb_object_agg(substr(name, 5), v.value) FILTER (WHERE name LIKE 'env.%') AS env
				FROM jsonb_to_recordset(nullif(j.variant, 'null')) v (name text, value text)) varied
			WHERE r.job_id = j.id AND r.provenance ->> 'experimental' = 'true'`,
	}.Run(ctx, tx)
}

// fileResults makes every series anew. Unlike the rest of a migration, it uses the program's own code, because
// the keys must be those that the program will look for. A series keeps the id of its first result's old one
// where it can, so that links to its page still work.
func fileResults(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `CREATE TEMPORARY TABLE filed (result bigint, kind jsonb) ON COMMIT DROP`)
	if err != nil {
		return err
	}
	err = rewrite[job.Result, job.Series]{
		query: `
			SELECT r.id, r.provenance || jsonb_build_object(
				'config', j.config, 'variant', j.variant, 'point', r.point,
				'sandbox', r.sandbox, 'simulated', a.simulated)
			FROM results r JOIN jobs j ON j.id = r.job_id JOIN attempts a ON a.id = r.attempt_id`,
		convert: func(r job.Result) (job.Series, error) { return analysis.SeriesOf(&r), nil },
		update:  `INSERT INTO filed SELECT key, value::jsonb FROM batch`,
	}.Run(ctx, tx)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		ANALYZE filed;
		DELETE FROM series;
		INSERT INTO series (id, key, history, config, model, gpu, framework, marks) OVERRIDING SYSTEM VALUE
			SELECT CASE WHEN old <> 0 AND row_number() OVER (PARTITION BY old ORDER BY result) = 1 THEN old
					ELSE nextval(pg_get_serial_sequence('series', 'id')) END,
				kind ->> 'Key', kind ->> 'History', kind ->> 'Config', kind ->> 'Model', kind ->> 'GPU',
				kind ->> 'Framework', kind ->> 'Marks'
			FROM (
				SELECT DISTINCT ON (kind ->> 'Key') kind, result, r.series AS old
				FROM filed JOIN results r ON r.id = result ORDER BY kind ->> 'Key', result) firsts;
		UPDATE results r SET series = s.id, sweep = j.sweep_id FROM filed, series s, jobs j
			WHERE r.id = filed.result AND s.key = filed.kind ->> 'Key' AND j.id = r.job_id;
		UPDATE series SET has_siblings = true WHERE id IN (
			SELECT r.series FROM results r JOIN jobs j ON j.id = r.job_id
			GROUP BY r.series, r.sweep, j.repeat HAVING count(DISTINCT j.id) > 1)`)
	return err
}
