package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// lastReleaseCommit is the commit whose interfaces every later one must keep.
const lastReleaseCommit = "f740390"

// buildRelease builds the orchestrator of the last release, and returns its path.
func buildRelease(t *testing.T) string {
	git := testrig.Tool(t, "git", "it reads the last release from the repository's history")
	source, bin := t.TempDir(), t.TempDir()
	archive := filepath.Join(t.TempDir(), "release.tar")
	if exec.Command(git, "-C", testrig.Root(), "archive", "--output", archive, lastReleaseCommit).Run() != nil {
		t.Skipf("this test builds the last release, and the clone does not have its commit, %s", lastReleaseCommit)
	}
	execute(t, exec.Command("tar", "-xf", archive, "-C", source)).wants(0)
	build := exec.Command("go", "build", "-o", bin+"/", "./cmd/orchestrator")
	build.Dir = source
	execute(t, build).wants(0)
	return filepath.Join(bin, "orchestrator")
}

func TestCommandsOfTheLastReleaseStillWork(t *testing.T) {
	testrig.Long(t)
	c := newCluster(t)
	released := buildRelease(t)
	old := func(args ...string) outcome {
		cmd := c.command(args...)
		cmd.Path = released
		return execute(t, cmd)
	}
	c.addHost("a", "b300", "SIMFLEET_FAULT=crash")
	c.addHost("b", "b300")
	testrig.Eventually(t, "both nodes to be idle", func() bool {
		return strings.Count(old("nodes").wants(0).stdout, "idle") == 2
	})

	old(append(c.sweep(1, plain, offloaded), "--watch")...).wants(0, "2 succeeded", "failed on a")
	old(c.withRecipe(append(c.fixedSweep(2), "--only-nodes", "b"), "engine: vllm")...).wants(0, "1 succeeded")
	old(append(c.sweep(1, plain), "--dry-run")...).wants(0, "1 point")
	old("logs", "j1").wants(0, "Application startup complete")
	old("results", "s1", "--format", "csv").wants(0, "throughput_per_gpu", "simulated")
	old("results", "compare", "s1", "s1").wants(0, "+0.0%")
	old("publish", "s1", "--force").wants(0, "Published")
	old("nodes", "cordon", "a", "--reason", "it crashes").wants(0, "cordoned")
	for _, listing := range []string{"sweeps", "jobs", "attempts", "crashes", "pools", "events", "audit", "tokens"} {
		old(listing).wants(0)
	}
	attempt := decode[[]job.Result](old("results", "--json"))[0].Attempt
	old("attempts", string(attempt)).wants(0, "vllm serve")
}

// changedFields are the fields of the last release's schemas that were removed on purpose.
var changedFields = []string{
	"Needs.features", "Facts.features", "NATS.port", "Proxy.port",
	"Process.ready", "Process.after_server", // of AIPerf's command, where they meant nothing
	"Request.scripts", // only the orchestrator ever set it, for its own record
}

func TestEveryRouteAndFieldOfTheLastReleaseIsStillThere(t *testing.T) {
	c := newCluster(t)
	_, body := c.http(http.MethodGet, "/api/v1/openapi.json", "")
	released, today := gjson.Parse(lastRelease.read(t, "openapi.json")), gjson.Parse(body)
	schemas := schemaComparison{
		t:        t,
		released: released.Get("components.schemas").Map(),
		today:    today.Get("components.schemas").Map(),
		compared: map[[2]string]bool{},
	}
	paths := today.Get("paths").Map()
	for path, methods := range released.Get("paths").Map() {
		for method, was := range methods.Map() {
			is, route := paths[path].Get(method), method+" "+path
			if is.Get("operationId").Str != was.Get("operationId").Str {
				t.Errorf("%s is gone, or has another id", route)
			}
			wantSuperset(t, route+": parameter", was.Get("parameters.#.name"), is.Get("parameters.#.name"))
			for _, body := range []string{"requestBody", "responses.2*", "responses.default"} {
				schema := body + ".content.application/*json.schema"
				schemas.compare(route, was.Get(schema), is.Get(schema))
			}
		}
	}
	if len(schemas.compared) < len(schemas.released)*3/4 {
		t.Errorf("the routes lead to only %d of the %d schemas", len(schemas.compared), len(schemas.released))
	}
}

// A schemaComparison follows the references of two OpenAPI documents side by side, since a schema's name may change.
type schemaComparison struct {
	t               *testing.T
	released, today map[string]gjson.Result
	compared        map[[2]string]bool
}

func (c schemaComparison) compare(name string, was, is gjson.Result) {
	if !was.Exists() || slices.Contains(changedFields, name) {
		return
	}
	if !is.Exists() {
		c.t.Errorf("%s is gone", name)
		return
	}
	if reference := was.Get("$ref"); reference.Exists() {
		names := [2]string{filepath.Base(reference.Str), filepath.Base(is.Get("$ref").Str)}
		if !c.compared[names] {
			c.compared[names] = true
			was, is = c.released[names[0]], c.today[names[1]]
			c.compare(strings.Join(slices.Compact(names[:]), " as "), was, is)
		}
		return
	}
	if kind := was.Get("type"); kind.Exists() && is.Get("type").Raw != kind.Raw {
		c.t.Errorf("%s had the type %s, and now has %s", name, kind.Raw, is.Get("type").Raw)
	}
	wantSuperset(c.t, name+": value", was.Get("enum"), is.Get("enum"))
	c.compare(name, was.Get("items"), is.Get("items"))
	if values := was.Get("additionalProperties"); values.IsObject() {
		c.compare(name, values, is.Get("additionalProperties"))
	}
	properties := is.Get("properties").Map()
	for field, property := range was.Get("properties").Map() {
		c.compare(name+"."+field, property, properties[field])
	}
}

// wantSuperset fails the test for each text of one list that another lacks.
func wantSuperset(t *testing.T, what string, was, is gjson.Result) {
	t.Helper()
	for _, item := range was.Array() {
		if !slices.ContainsFunc(is.Array(), func(other gjson.Result) bool { return other.Str == item.Str }) {
			t.Errorf("%s %q is gone", what, item.Str)
		}
	}
}
