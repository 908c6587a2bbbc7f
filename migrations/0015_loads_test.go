package migrations

import (
	"database/sql"
	"testing"

	"github.com/pressly/goose/v3"

	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

// attemptsBeforeLoads has one row of each kind that the migration treats apart, named by its reason.
const attemptsBeforeLoads = `
	INSERT INTO pools (name) VALUES ('p');
	INSERT INTO nodes VALUES ('n', 'p', '{}', '', '{}', '{}', true, now());
	INSERT INTO sweeps (request_hash, description, submitter, link, commit, request) VALUES ('', '', '', '', '', '');
	INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, canary, waits, deferred,
			family, priority, turn)
		SELECT 1, '', '', '', 'work', '{"runner": "", "image": "", "conc": 1}', needs::jsonb, '{}', '', false, waits,
			deferred, '', 0, 0
		FROM (VALUES
			('{"gpus": 2}', false, false), ('{"gpus": 2}', true, false), ('{"gpus": 2}', true, true),
			('{"gpus": 8, "gang": {"members": [{"gpus": 8}, {"gpus": 1}]}}', false, true)) _ (needs, waits, deferred);
	INSERT INTO gangs (phase, hosts, head) VALUES ('ended', '[]', 0);
	INSERT INTO attempts (id, part_of, reason, job_id, node, purpose, state, open, load, refunded, blamed, gang, member,
			ended_at)
		SELECT md5(reason)::uuid, md5(part_of)::uuid, reason, job, 'n', 'work', state, false, load, state = 'failed',
			reason = 'blamed', gang, CASE WHEN gang = 1 THEN '{"index": 1}'::jsonb END, '2026-01-08Z'
		FROM (VALUES
			('first', 'second', 1, 'succeeded', 1, NULL), ('second', NULL, 2, 'succeeded', 2, NULL),
			('blamed', NULL, 3, 'failed', 0, NULL), ('retried', NULL, 3, 'failed', 0, NULL),
			('replaced', NULL, 4, 'failed', 0, 1), ('lost', NULL, 3, 'lost', 0, NULL)
		) _ (reason, part_of, job, state, load, gang);
	INSERT INTO events (at, pool, kind, subject, state, evidence, attempts)
		VALUES ('2026-01-01Z', 'p', 'node', 'n', 'offline', '', jsonb_build_array(md5('lost')::uuid))`

func TestAttemptsAreSplitIntoLoadsAndHoldsAreMerged(t *testing.T) {
	t.Parallel()
	url := pgtest.NewDatabase(t)
	db, err := sql.Open("pgx", url)
	testrig.Check(t, err)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, inSQL)
	testrig.Check(t, err)
	_, err = provider.UpTo(t.Context(), 12)
	testrig.Check(t, err)
	pgtest.Exec(t, url, attemptsBeforeLoads)
	_, err = provider.Up(t.Context())
	testrig.Check(t, err)

	for _, tc := range []struct{ query, want string }{
		{`SELECT count(*) FROM attempts`, "5"},
		{
			`SELECT concat_ws(':', job_id, number, latest) FROM loads WHERE attempt_id = md5('second')::uuid ORDER BY seq`,
			"1:1:f 2:2:t",
		},
		{
			`SELECT reason || ':' || refund FROM loads WHERE refund <> '' ORDER BY seq`,
			"blamed:verdict retried:retry replaced:replacement",
		},
		{`SELECT (ended_at AT TIME ZONE 'UTC')::date FROM loads WHERE state = 'lost'`, "2026-01-01"},
		{
			`SELECT gpus FROM attempts WHERE id IN (md5('second')::uuid, md5('replaced')::uuid) ORDER BY gang`,
			"{0} {0,1}",
		},
		{`SELECT held_for FROM jobs ORDER BY id`, "{} {canary} {canary,search} {search}"},
		{`SELECT nextval('loads_seq_seq')`, "7"},
	} {
		var got string
		err := db.QueryRowContext(t.Context(), `SELECT string_agg(v::text, ' ') FROM (`+tc.query+`) _ (v)`).Scan(&got)
		testrig.Check(t, err)
		if got != tc.want {
			t.Errorf("%s gives %q, want %q", tc.query, got, tc.want)
		}
	}
}
