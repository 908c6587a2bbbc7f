package httpapi_test

import (
	"testing"

	"github.com/tidwall/gjson"

	"gpusweep/internal/access"
	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

// twoResults has j1 and j2 pass on the nodes a and b. The second has another config, GPU and image.
const twoResults = `
	INSERT INTO pools (name) VALUES ('p');
	INSERT INTO nodes
	VALUES ('a', 'p', '{x}', '', '{}', '{}', true, now()), ('b', 'p', '{}', '', '{}', '{}', false, now());
	INSERT INTO events (at, pool, kind, subject, state, evidence, attempts)
	VALUES (now(), 'p', 'node', 'b', 'offline', '', '[]');
	UPDATE jobs SET config = 'd', point = point || '{"runner": "h200_1", "image": "other"}' WHERE id = 2;
	WITH ended AS (
		INSERT INTO loads (attempt_id, job_id, node, purpose, state)
		VALUES (gen_random_uuid(), 1, 'a', 'work', 'succeeded'), (gen_random_uuid(), 2, 'b', 'work', 'succeeded')
		RETURNING attempt_id, node)
	INSERT INTO attempts (id, node, open) SELECT *, false FROM ended;
	INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics)
		SELECT a.attempt_id, j.id, true, '{}', j.point, '', '{}', '{}', '{}' FROM loads a JOIN jobs j ON j.id = a.job_id
		ORDER BY j.id`

func TestFilters(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	token := f.token("owner", access.Submitter)
	for range 3 {
		f.want(exchange{token, "POST /sweeps", threePoints(t), 201, ""})
	}
	f.want(exchange{token, "POST /sweeps/s2/cancel", "", 200, ""})
	pgtest.Exec(t, f.url, twoResults)
	// One result is filed under its series and one is not yet, and filters must find both.
	unfiled, err := f.store.UnfiledResults(t.Context(), 1)
	testrig.Check(t, err)
	testrig.Check(t, f.store.FileResults(t.Context(), map[int64]job.Series{unfiled[0].ID: analysis.SeriesOf(&unfiled[0])}))

	for _, test := range []struct{ path, field, want string }{
		{"/results?config=c", "job", `["j1"]`},
		{"/results?config=d", "job", `["j2"]`},
		{"/results?config=tiny", "job", `[]`},
		{"/results?model=kimik2.5&framework=vllm", "job", `["j1","j2"]`},
		{"/results?gpu=b300", "job", `["j1"]`},
		{"/results?gpu=h200&image=other&node=b", "job", `["j2"]`},
		{"/results?node=a&since=2001-01-01T00:00:00Z", "job", `["j1"]`},
		{"/results?until=2001-01-01T00:00:00Z", "job", `[]`},
		{"/jobs?sweep=s1&config=c", "id", `["j1","j3"]`},
		{"/jobs?gpu=h200", "id", `["j2"]`},
		{"/jobs?node=a", "id", `["j1"]`},
		{"/sweeps?state=cancelled&limit=1", "id", `["s2"]`},
		{"/sweeps?state=queued&submitter=owner&limit=2", "id", `["s3","s1"]`},
		{"/sweeps?submitter=other", "id", `[]`},
		{"/sweeps?published=true", "id", `[]`},
		{"/nodes?online=false&pool=p", "name", `["b"]`},
		{"/nodes?label=x", "name", `["a"]`},
		{"/events?kind=node&state=offline", "subject", `["b"]`},
		{"/events?pool=q", "subject", `[]`},
	} {
		w := f.call(token, "GET "+test.path, "")
		got := gjson.Get(w.Body.String(), "items.#."+test.field).Raw
		unknown := w.Header().Get(api.UnknownParametersHeader)
		if got != test.want || unknown != "" {
			t.Errorf("%s gave %s with the unknown parameters %q, want %s\n%.300s", test.path, got, unknown, test.want, w.Body)
		}
	}

	w := f.call(token, "GET /results?confg=c&sweep=s1&a%0Ab", "")
	unknown := w.Header().Get(api.UnknownParametersHeader)
	if w.Code != 200 || unknown != "a%0Ab, confg" {
		t.Errorf("got %d with the unknown parameters %q", w.Code, unknown)
	}
}
