package store_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"gpusweep/configs"
	"gpusweep/internal/bus"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/recipes"
	"gpusweep/internal/store"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
	"gpusweep/internal/yamlfile"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const pool = "cluster:b300-nv"

// A fixture is a store with a pool of nodes, whose agents the test plays.
type fixture struct {
	*store.Store
	t   *testing.T
	url string
}

func newFixture(t *testing.T, nodes ...string) *fixture {
	t.Parallel()
	f := &fixture{t: t, url: pgtest.NewDatabase(t)}
	var err error
	f.Store, err = store.Open(t.Context(), f.url)
	testrig.Check(t, err)
	t.Cleanup(f.Close)
	for _, name := range nodes {
		f.beat(name, "")
	}
	return f
}

func (f *fixture) beat(name string, holding job.AttemptID) store.Beat {
	f.t.Helper()
	b, err := f.Heartbeat(f.t.Context(), name, bus.Heartbeat{Instance: "instance", Labels: []string{pool}, Facts: node.Facts{GPUs: 8}, Holding: holding})
	testrig.Check(f.t, err)
	return b
}

// submit queues one arm, which the image tells from others, at concurrencies 1 to n.
func (f *fixture) submit(image string, n int) job.SweepID {
	return f.submitWith(submission.Options{}, image, n)
}

func (f *fixture) submitWith(options submission.Options, image string, n int) job.SweepID {
	f.t.Helper()
	concs := "1"
	for i := 2; i <= n; i++ {
		concs += fmt.Sprint(",", i)
	}
	req := submission.Request{
		Options: options,
		Runners: yamlfile.File{Name: "r", Content: "labels: {}"},
		Masters: []yamlfile.File{{Name: "m", Content: fmt.Sprintf(`c: {image: %s, model: m, model-prefix: kimik2.5, precision: fp4, framework: vllm, runner: %q,
  multinode: false, scenarios: {agentic-coding: [{search-space: [{tp: 8, spec-decoding: mtp, kv-offloading: none, conc-list: [%s]}]}]}}`, image, pool, concs)}},
	}
	library, err := recipes.ReadDir(configs.Recipes())
	testrig.Check(f.t, err)
	prepared, err := submission.Prepare(req, library)
	testrig.Check(f.t, err)
	if options.Reuse {
		testrig.Check(f.t, f.FindReusable(f.t.Context(), prepared.Jobs, options.Nodes))
	}
	id, _, err := f.CreateSweep(f.t.Context(), req, prepared)
	testrig.Check(f.t, err)
	return id
}

func (f *fixture) dispatch() []store.Notice {
	f.t.Helper()
	_, err := f.ApplyHalts(f.t.Context())
	testrig.Check(f.t, err)
	done, err := f.Dispatch(f.t.Context(), pool, health.Default)
	testrig.Check(f.t, err)
	return done.Assigned
}

// claim returns the refusal, if any.
func (f *fixture) claim(n store.Notice, token string) string {
	f.t.Helper()
	p, refusal, err := f.Claim(f.t.Context(), n.Node, n.Attempt, token, "")
	if testrig.Check(f.t, err); (p == nil) == (refusal == "") {
		f.t.Fatalf("plan %v with refusal %q", p, refusal)
	}
	return refusal
}

// start dispatches and claims exactly one attempt.
func (f *fixture) start() store.Notice {
	f.t.Helper()
	assigned := f.dispatch()
	if len(assigned) != 1 || f.claim(assigned[0], "token") != "" {
		f.t.Fatalf("assigned %v, want one attempt that is granted", assigned)
	}
	return assigned[0]
}

func passed(throughput float64) *journal.End {
	return &journal.End{State: job.AttemptSucceeded, Measurement: &job.Measurement{Summary: job.Summary{ThroughputPerGPU: throughput}, Metrics: json.RawMessage("{}")}}
}

func failed(action job.Action) *journal.End {
	end := journal.Failed(job.StageServer, "boom\x00")
	end.Failure.Finding = job.Finding{Class: "unknown", Action: action}
	return end
}

func line(e journal.Event) []byte {
	data, _ := json.Marshal(e)
	return append(data, '\n')
}

func (f *fixture) finish(n store.Notice, end *journal.End) store.Ingested {
	f.t.Helper()
	in, err := f.Ingest(f.t.Context(), n.Node, n.Attempt, journal.Agent, 0, line(journal.Event{End: end, Empty: true}))
	testrig.Check(f.t, err)
	return in
}

// drain runs attempts until none is assigned, and returns how many it ran.
func (f *fixture) drain(outcome func(*job.Attempt) *journal.End) (ran int) {
	f.t.Helper()
	for quiet := 0; quiet < 2; quiet++ { // a verdict may take a second pass to act on
		for _, n := range f.dispatch() {
			a, err := f.Attempt(f.t.Context(), n.Attempt)
			if testrig.Check(f.t, err); f.claim(n, "token") != "" || ran > 500 {
				f.t.Fatalf("attempt %d was refused, or there is no end to them", ran)
			}
			f.finish(n, outcome(a))
			ran, quiet = ran+1, -1
		}
	}
	return ran
}

func (f *fixture) job(id job.ID) *job.Job {
	f.t.Helper()
	j, err := f.Job(f.t.Context(), id)
	testrig.Check(f.t, err)
	return j
}

func (f *fixture) wantJob(id job.ID, state job.State, reason ...string) {
	f.t.Helper()
	j := f.job(id)
	if testrig.WantText(f.t, j.Reason, reason...); j.State != state {
		f.t.Errorf("%s is %s (%s), want %s", id, j.State, j.Reason, state)
	}
}

func (f *fixture) wantSweep(id job.SweepID, want job.Tally) {
	f.t.Helper()
	s, err := f.Sweep(f.t.Context(), id)
	if testrig.Check(f.t, err); s.Jobs != want {
		f.t.Errorf("%s has %+v, want %+v", id, s.Jobs, want)
	}
}

func (f *fixture) results(all bool) []job.Result {
	f.t.Helper()
	results, err := f.Results(f.t.Context(), store.ResultFilter{All: all}, store.Page{})
	testrig.Check(f.t, err)
	return results
}

func (f *fixture) node(name string) *node.Profile {
	f.t.Helper()
	n, err := f.Profile(f.t.Context(), name)
	testrig.Check(f.t, err)
	return n
}

func (f *fixture) sql(statement string) { f.t.Helper(); pgtest.Exec(f.t, f.url, statement) }
