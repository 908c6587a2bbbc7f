package e2e

import (
	"net/http"
	"testing"

	"gpusweep/internal/testrig/browsertest"
)

func TestDashboardLeadsFromACrashToItsLog(t *testing.T) {
	c := newCluster(t)
	b := browsertest.Start(t).NewTab(t, c.url)
	b.Open("/")
	b.Await("No node has registered")
	c.addHost("a-bad", "b300", "SIMFLEET_FAULT=crash")
	c.addHost("b-good", "b300")
	b.Await("b-good") // without a reload

	const markup = "<b>still text</b>"
	c.run(append(c.sweep(1, plain), "--description", markup, "--watch")...).wants(0)
	b.Open("/sweeps/s1?vs=s1")
	for _, text := range []string{markup, "Simulated.", "Pareto frontier", "+0.0%", "workload"} {
		b.Await(text)
	}

	b.Open("/crashes?by=traits")
	b.Follow(".heat3 a")
	b.Await("The latest on a-bad with traits spec-decoding")
	b.Follow(`td a[href^="/attempts/"]`)
	b.Shows("#commands", "vllm serve", "--port ")
	b.Lacks("#commands", "$PORT", "${PORT}")
	b.AwaitTrue(`document.querySelector("mark")`)

	b.Open("/nodes/a-bad")
	b.Type(`#cordon [name="reason"]`, "loose cable\r")
	b.Await("Uncordon")
	c.run("nodes", "a-bad").wants(0, "cordoned", "loose cable")
	c.run("crashes").wants(0, "a-bad   test  1")

	for path, want := range map[string]int{
		"/": 200, "/sweeps": 200, "/jobs/j1": 200, "/crashes?hours=x&class=%00": 200,
		"/sweeps/s9": 404, "/sweeps/s1?vs=x": 404, "/jobs/x": 404, "/nodes/x": 404, "/attempts/x": 404,
	} {
		if status, body := c.http(http.MethodGet, path, ""); status != want {
			t.Errorf("%s: status %d, want %d\n%s", path, status, want, body)
		}
	}
}
