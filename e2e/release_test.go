package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// lastRelease is the commit whose interfaces every later one must keep.
const lastRelease = "219006d"

// buildRelease builds the binaries of the last release, and returns their directory.
func buildRelease(t *testing.T) string {
	git := testrig.Tool(t, "git", "it reads the last release from the repository's history")
	source, bin := t.TempDir(), t.TempDir()
	archive := filepath.Join(t.TempDir(), "release.tar")
	if exec.Command(git, "-C", testrig.Root(), "archive", "--output", archive, lastRelease).Run() != nil {
		t.Skipf("this test builds the last release, and the clone does not have its commit, %s", lastRelease)
	}
	execute(t, exec.Command("tar", "-xf", archive, "-C", source)).wants(0)
	build := exec.Command("go", "build", "-o", bin+"/", "./cmd/orchestrator", "./cmd/agent")
	build.Dir = source
	execute(t, build).wants(0)
	return bin
}

// from has a command run the binary of the same name in another directory.
func from(bin string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Path = filepath.Join(bin, filepath.Base(cmd.Path))
	cmd.Args[0] = cmd.Path
	return cmd
}

func TestAgentAndCommandsOfTheLastReleaseStillWork(t *testing.T) {
	testrig.Long(t)
	c := newCluster(t)
	release := buildRelease(t)
	old := func(args ...string) outcome { return execute(t, from(release, c.command(args...))) }
	for name, env := range map[string][]string{"a": {"SIMFLEET_FAULT=crash"}, "b": nil} {
		h := c.newHost(name, "b300", env...)
		t.Cleanup(func() { execute(t, h.command("clean")).wants(0) }) // today's agent finds the old one's sandboxes
		agent := startDaemon(t, from(release, h.command(append([]string{"run", "--nats-url", c.natsURL, "--name", name}, h.flags...)...)))
		agent.await(t, "registered")
	}
	testrig.Eventually(t, "both nodes to be idle", func() bool { return strings.Count(old("nodes").wants(0).stdout, "idle") == 2 })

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
	if aside := decode[[]struct{ Reason string }](old("set-aside", "--json")); len(aside) > 0 {
		t.Errorf("some of the old agents' messages were set aside: %v", aside)
	}
	for _, r := range decode[[]job.Result](c.run("results", "--json")) {
		if r.Summary.ThroughputPerGPU <= 0 {
			t.Errorf("%s has the figures %+v", r.Job, r.Summary)
		}
	}
}

func TestEveryRouteAndFieldOfTheLastReleaseIsStillThere(t *testing.T) {
	c := newCluster(t)
	text, err := os.ReadFile(filepath.Join("testdata", "schema-2", "openapi.json"))
	testrig.Check(t, err)
	released := gjson.ParseBytes(text)
	_, body := c.http(http.MethodGet, "/api/v1/openapi.json", "")
	today := gjson.Parse(body)

	for path, methods := range released.Get("paths").Map() {
		for method, was := range methods.Map() {
			is := today.Get("paths").Map()[path].Get(method)
			if is.Get("operationId").Str != was.Get("operationId").Str {
				t.Errorf("%s %s is gone, or has another id", method, path)
			}
			wantSuperset(t, method+" "+path+": parameter", was.Get("parameters.#.name"), is.Get("parameters.#.name"))
		}
	}
	for name, was := range released.Get("components.schemas").Map() {
		properties := today.Get("components.schemas").Map()[name].Get("properties").Map()
		for field, property := range was.Get("properties").Map() {
			if !properties[field].Exists() {
				t.Errorf("%s.%s is gone", name, field)
			}
			if property.Get("type").Exists() && properties[field].Get("type").Raw != property.Get("type").Raw {
				t.Errorf("%s.%s has changed its type", name, field)
			}
			wantSuperset(t, name+"."+field+": value", property.Get("enum"), properties[field].Get("enum"))
		}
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
