package web_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/jackc/pgx/v5"

	"gpusweep/configs"
	"gpusweep/internal/access"
	"gpusweep/internal/failure"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/server/control"
	"gpusweep/internal/server/httpapi"
	"gpusweep/internal/server/web"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/browsertest"
	"gpusweep/internal/testrig/natstest"
	"gpusweep/internal/testrig/storetest"
	"gpusweep/internal/yamlfile"
)

const pool = "cluster:b300-nv"

// A dashboard is a browser's tab on the real handlers and a real database, signed in as an
// operator. No loop runs and no agent: the test decides where each job runs, and how it ends.
type dashboard struct {
	browsertest.Tab
	t       *testing.T
	url     string
	db      *pgx.Conn
	store   *store.Store
	control *control.Controller
	// frozen has the server take requests, and answer none.
	frozen atomic.Bool
}

func newDashboard(t *testing.T, browser browsertest.Browser) *dashboard {
	database := storetest.NewDatabase(t)
	st, err := store.Open(t.Context(), database)
	testrig.Check(t, err)
	t.Cleanup(st.Close)
	db, err := pgx.Connect(t.Context(), database)
	testrig.Check(t, err)
	t.Cleanup(func() { db.PgConn().Conn().Close() })

	library := func() ([]yamlfile.File, error) { return recipes.ReadDir(configs.Recipes()) }
	settings := control.Config{Lease: control.DefaultLease, Policy: health.Default, Recipes: library}
	d := &dashboard{t: t, db: db, store: st, control: control.New(settings, st, natstest.Connect(t))}
	mux := http.NewServeMux()
	httpapi.Register(mux, st, d.control)
	web.Register(mux, st, d.control)
	guarded := httpapi.Guard(mux, st, true)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for d.frozen.Load() && r.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		guarded.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	d.url = server.URL
	d.Tab = browser.NewTab(t, server.URL)
	d.beat("a")
	d.beat("b")
	d.signInAs("olga", access.Operator)
	return d
}

func (d *dashboard) issue(name string, role access.Role) string {
	d.t.Helper()
	issued, err := d.store.Issue(d.t.Context(), access.Grant{Name: name, Role: role}, "test")
	testrig.Check(d.t, err)
	return issued.Secret
}

// signInAs gives the browser a session without loading a page.
func (d *dashboard) signInAs(name string, role access.Role) {
	d.t.Helper()
	token, err := d.store.Authenticate(d.t.Context(), d.issue(name, role))
	testrig.Check(d.t, err)
	session, err := d.store.OpenSession(d.t.Context(), token, time.Hour)
	testrig.Check(d.t, err)
	d.Do(network.SetCookie(httpapi.Cookie, session).WithURL(d.url).WithHTTPOnly(true))
}

func (d *dashboard) signInWith(secret string) {
	d.t.Helper()
	d.fill(`[name="token"]`, secret)
	d.Follow(".signin button")
}

// fill sets a field as pasting into it would.
func (d *dashboard) fill(selector, text string) {
	d.t.Helper()
	d.Eval(fmt.Sprintf(`(field => { field.value = %q; field.dispatchEvent(new Event("input",
		{bubbles: true})) })(document.querySelector(%q))`,
		text, selector))
}

// refresh has the page update itself now, and not at its next poll.
func (d *dashboard) refresh() {
	d.t.Helper()
	d.Eval(`(window.refreshed = false,
		import("/static/live.js").then(live => live.refresh()).then(() => window.refreshed = true))`)
	d.AwaitTrue("window.refreshed")
}

func (d *dashboard) wantEval(expression, want string) {
	d.t.Helper()
	if got := d.Eval(expression); got != want {
		d.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

func (d *dashboard) wantCount(selector string, want int) {
	d.t.Helper()
	d.wantEval(fmt.Sprintf("document.querySelectorAll(%q).length", selector), fmt.Sprint(want))
}

func (d *dashboard) sql(statement string, args ...any) {
	d.t.Helper()
	_, err := d.db.Exec(d.t.Context(), statement, args...)
	testrig.Check(d.t, err)
}

func (d *dashboard) beat(name string) {
	d.t.Helper()
	facts := node.Facts{GPUs: 8}
	_, err := d.store.Renew(d.t.Context(),
		store.Heartbeat{Node: name, Instance: name, Labels: []string{pool}, Facts: facts})
	testrig.Check(d.t, err)
}

// config returns a config that has one arm for each kind of speculation, at the concurrencies from 1 to n.
func config(name string, n int, speculation ...string) string {
	var concs, arms []string
	for conc := range n {
		concs = append(concs, fmt.Sprint(conc+1))
	}
	for _, kind := range speculation {
		arms = append(arms,
			fmt.Sprintf("{tp: 8, spec-decoding: %s, kv-offloading: none, conc-list: [%s]}", kind, strings.Join(concs, ", ")))
	}
	return fmt.Sprintf(`%s:
  image: vllm/vllm-openai:v1
  model: org/model
  model-prefix: kimik2.5
  precision: fp4
  framework: vllm
  runner: %s
  multinode: false
  scenarios: {agentic-coding: [{search-space: [%s]}]}
`, name, pool, strings.Join(arms, ", "))
}

// submit queues a sweep in the name of "sam".
func (d *dashboard) submit(configs ...string) {
	d.t.Helper()
	d.submitWith(request.Options{}, configs...)
}

func (d *dashboard) submitWith(options request.Options, configs ...string) {
	d.t.Helper()
	_, err := d.control.Submit(d.t.Context(), request.Request{
		Runners:   yamlfile.File{Name: "runners.yaml", Content: "labels: {}"},
		Masters:   []yamlfile.File{{Name: "mine.yaml", Content: strings.Join(configs, "")}},
		Submitter: "sam",
		Options:   options,
	})
	testrig.Check(d.t, err)
}

// A run is an attempt that the test plays the agent of.
type run struct {
	*dashboard
	id    job.AttemptID
	node  string
	sizes map[string]int64
}

func (d *dashboard) start(id job.ID, node string) *run {
	d.t.Helper()
	r := &run{dashboard: d, node: node, sizes: map[string]int64{}}
	err := d.db.QueryRow(d.t.Context(), `
		WITH j AS (UPDATE jobs SET state = 'running' WHERE id = $1 RETURNING *),
		a AS (INSERT INTO attempts (node, gpus, token) VALUES ($2, '{0,1,2,3,4,5,6,7}', '') RETURNING id)
		INSERT INTO loads (attempt_id, job_id, node, purpose, state, plan)
		SELECT a.id, j.id, $2, purpose, 'running', json_build_object('point', point) FROM a, j RETURNING attempt_id`, id,
		node).Scan(&r.id)
	testrig.Check(d.t, err)
	return r
}

func (r *run) path() string { return "/attempts/" + string(r.id) }

// write adds to one of the attempt's files.
func (r *run) write(file, text string) {
	r.t.Helper()
	in, err := r.store.Ingest(r.t.Context(), store.Chunk{
		Node: r.node, Attempt: r.id, File: file, Offset: r.sizes[file], Data: []byte(text), Vet: failure.Vet,
	})
	testrig.Check(r.t, err)
	r.sizes[file] = in.Next
}

func (r *run) report(file string, event journal.Event) {
	r.t.Helper()
	event.At = time.Now()
	line, err := json.Marshal(event)
	testrig.Check(r.t, err)
	r.write(file, string(line)+"\n")
}

func (r *run) pass(throughput float64) *run {
	r.t.Helper()
	summary := job.Summary{Requests: 10, ThroughputPerGPU: throughput, Interactivity: 1e6 / throughput, TTFT: 1}
	measurement := &job.Measurement{Summary: summary, Metrics: json.RawMessage("{}")}
	r.report(journal.Agent,
		journal.Event{End: &journal.End{State: job.AttemptSucceeded, Measurement: measurement}, Empty: true})
	return r
}

func (r *run) fail(class string) *run {
	r.t.Helper()
	end := journal.Failed(job.StageServer, "the server exited")
	end.Failure.Finding = job.Finding{Class: class, Blame: job.BlameAmbiguous, Action: job.Score}
	r.report(journal.Agent, journal.Event{End: end, Empty: true})
	return r
}

// passAll gives every queued job a result at once, for a sweep too large to play.
func (d *dashboard) passAll() {
	d.t.Helper()
	d.sql(`
		WITH j AS (UPDATE jobs SET state = 'succeeded' WHERE state = 'queued' RETURNING *),
		a AS (
			INSERT INTO loads (attempt_id, job_id, node, purpose, state, ended_at)
			SELECT gen_random_uuid(), id, 'a', purpose, 'succeeded', now() FROM j RETURNING attempt_id, job_id),
		closed AS (INSERT INTO attempts (id, node, open) SELECT attempt_id, 'a', false FROM a)
		INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics)
		SELECT a.attempt_id, j.id, true, '{}', point, 'docker',
			jsonb_build_object('requests', 1, 'throughput_per_gpu', 1000 * conc + j.id, 'interactivity', 100.0 / conc, 'ttft_seconds', conc),
			'{}', '{}'
		FROM a JOIN j ON j.id = a.job_id`)
}
