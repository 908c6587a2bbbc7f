package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/access"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/server"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/storetest"
)

// A cluster is an orchestrator with whatever agents a test adds.
type cluster struct {
	t            testing.TB
	dir          string
	flags, env   []string
	server       *daemon
	url, natsURL string
	// database is the URL of its database in the tests' shared Postgres, or empty if it uses another.
	database string
	// token and caFile are for an orchestrator that needs them.
	token, caFile string
}

// embeddedPostgres is the flag with which a cluster runs its own Postgres, as a new user's does.
const embeddedPostgres = "--database-url="

// newCluster is startCluster for a test that runs in parallel with others.
func newCluster(t *testing.T, flags ...string) *cluster {
	t.Parallel()
	return startCluster(t, flags...)
}

// startCluster starts an orchestrator. Unless the flags say otherwise, a test's gets a database in the shared Postgres,
// which saves seconds. A benchmark's runs its own, so that the figures include waiting for the disk.
func startCluster(t testing.TB, flags ...string) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), flags: flags, url: "http://127.0.0.1:0", natsURL: "nats://127.0.0.1:0"}
	_, isBenchmark := t.(*testing.B)
	namesDatabase := slices.ContainsFunc(flags, func(f string) bool { return strings.HasPrefix(f, "--database-url") })
	if !isBenchmark && !namesDatabase {
		c.database = storetest.NewDatabase(t)
	}
	c.serve()
	return c
}

var serving = regexp.MustCompile(`serving url=(\S+) nats=(\S+)\n`)

// serve starts the orchestrator, at the addresses that it had before if any.
func (c *cluster) serve() {
	c.t.Helper()
	cmd := command("orchestrator", slices.Concat([]string{
		"serve", "--data-dir", c.dir, "--database-url", c.database, "--lease", "20s",
		"--listen", address(c.url), "--nats-listen", address(c.natsURL),
	}, c.flags)...)
	cmd.Env = append(cmd.Env, c.env...)
	c.server = startDaemon(c.t, cmd)
	c.server.await(c.t, "serving url=")
	m := serving.FindStringSubmatch(c.server.log())
	if m == nil {
		c.t.FailNow()
	}
	c.url, c.natsURL = m[1], m[2]
	if token, err := os.ReadFile(filepath.Join(c.dir, server.OperatorTokenFile)); err == nil {
		c.token = strings.TrimSpace(string(token))
	}
}

// databaseURL reaches the cluster's database. It finds an embedded one the way that the manual says to.
func (c *cluster) databaseURL() string {
	if c.database != "" {
		return c.database
	}
	url, err := access.ReadSecret(filepath.Join(c.dir, server.DatabaseURLFile))
	testrig.Check(c.t, err)
	return url
}

func address(url string) string { return url[strings.LastIndex(url, "/")+1:] }

// as returns the cluster as the holder of a new token sees it.
func (c *cluster) as(name string, flags ...string) *cluster {
	c.t.Helper()
	other := *c
	other.token = strings.TrimSpace(c.run(append([]string{"tokens", "create", name}, flags...)...).wants(0).stdout)
	return &other
}

func (c *cluster) command(args ...string) *exec.Cmd {
	cmd := command("orchestrator", args...)
	cmd.Env = append(cmd.Env, "GPUSWEEP_SERVER="+c.url, "GPUSWEEP_TOKEN="+c.token, "GPUSWEEP_CA_FILE="+c.caFile)
	return cmd
}

func (c *cluster) run(args ...string) outcome {
	c.t.Helper()
	return execute(c.t, c.command(args...))
}

// http returns a response's status and body.
func (c *cluster) http(method, path, body string, headers ...string) (int, string) {
	c.t.Helper()
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	testrig.Check(c.t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.token)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
		if pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	req.Close = true // the orchestrator may have restarted since the last request
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool()}}
	if pem, err := os.ReadFile(c.caFile); err == nil {
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem)
	}
	resp, err := transport.RoundTrip(req)
	testrig.Check(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	testrig.Check(c.t, err)
	return resp.StatusCode, string(text)
}

func get[T any](c *cluster, path string) T {
	c.t.Helper()
	status, body := c.http(http.MethodGet, "/api/v1"+path, "")
	if status != http.StatusOK {
		c.t.Fatalf("GET %s: %d %s", path, status, body)
	}
	return testrig.Unmarshal[T](c.t, []byte(body))
}

// awaitJob returns a job once it meets a condition.
func (c *cluster) awaitJob(id, what string, condition func(job.Job) bool) (j job.Job) {
	c.t.Helper()
	testrig.Eventually(c.t, id+" to "+what, func() bool {
		j = get[job.Job](c, "/jobs/"+id)
		return condition(j)
	})
	return j
}

func inWorkload(j job.Job) bool {
	return len(j.Attempts) > 0 && j.Attempts[len(j.Attempts)-1].Stage() == job.StageWorkload
}

func ended(j job.Job) bool {
	return j.State.Ended() && !slices.ContainsFunc(j.Attempts, func(a job.Attempt) bool { return a.Open })
}

// A host is an agent with stand-ins on its PATH.
type host struct {
	*daemon
	cluster    *cluster
	name, home string
	env, flags []string
	// enter is the command that runs another in the host's namespaces, if it has any.
	enter []string
}

// newHost prepares a simulated host of an example pool, which start then starts.
func (c *cluster) newHost(name, gpu string, env ...string) *host {
	c.t.Helper()
	h := &host{cluster: c, name: name, home: c.t.TempDir()}
	label := map[string]string{"b300": "cluster:b300-nv", "mi355x": "cluster:mi355x-amds"}[gpu]
	h.flags = []string{"--label", label, "--label", "simulated", "--dram-gb", "3000"}
	h.env = slices.Concat(env, []string{"PATH=" + filepath.Join(h.home, "bin")})
	execute(c.t, command("simfleet", "install", filepath.Join(h.home, "bin"), "--gpu", gpu)).wants(0)
	return h
}

func (c *cluster) addHost(name, gpu string, env ...string) *host {
	c.t.Helper()
	return c.newHost(name, gpu, env...).start()
}

func (h *host) command(args ...string) *exec.Cmd {
	cmd := command("agent", append(args, "--work-dir", h.home)...)
	cmd.Env = slices.Concat(cmd.Env, h.env, []string{"SIMFLEET_HOME=" + h.home})
	if h.enter != nil {
		cmd.Path = h.enter[0]
		cmd.Args = slices.Concat(h.enter, cmd.Args)
	}
	return cmd
}

func (h *host) start() *host {
	c := h.cluster
	c.t.Helper()
	if h.daemon == nil { // runs once the agent has been stopped
		c.t.Cleanup(func() { execute(c.t, h.command("clean")).wants(0) })
	}
	h.launch()
	h.await(c.t, "registered")
	testrig.Eventually(c.t, h.name+" to report its facts", func() bool {
		return get[node.Profile](c, "/nodes/"+h.name).Facts.GPUError == ""
	})
	return h
}

// launch starts the agent, and waits for nothing.
func (h *host) launch() {
	args := append([]string{"run", "--nats-url", h.cluster.natsURL, "--name", h.name}, h.flags...)
	h.daemon = startDaemon(h.cluster.t, h.command(args...))
}

// wantNoProcesses fails the test if anything of an attempt is left on the host.
func (h *host) wantNoProcesses() {
	t := h.cluster.t
	t.Helper()
	testrig.Eventually(t, "the processes of "+h.name+" to be gone", func() bool {
		return len(processesOf(t, h.home, h.daemon)) == 0
	})
}

// sweep writes a config for Kimi K2.6 on B300, and returns the arguments that
// submit it with a measured phase of some seconds.
func (c *cluster) sweep(seconds int, entries ...string) []string {
	path := writeFile(c.t, filepath.Join(c.t.TempDir(), "master.yaml"), `test:
  {image: vllm, model: org/Kimi-K2.6, model-prefix: kimik2.5, precision: fp4, framework: vllm, `+
		`runner: "cluster:b300-nv", multinode: false,
   scenarios: {agentic-coding: [{dram-utilization: 0.8, search-space: [`+strings.Join(entries, ", ")+`]}]}}
`)
	return []string{
		"submit", "--config-files", path, "--duration", fmt.Sprint(seconds), "--warmup-requests-per-lane", "1",
	}
}

const (
	bare      = "{tp: 8, kv-offloading: none, conc-list: [2]}"
	plain     = "{tp: 8, spec-decoding: mtp, kv-offloading: none, conc-list: [2]}"
	offloaded = "{tp: 8, spec-decoding: mtp, kv-offloading: dram, kv-offload-backend: {name: native}, conc-list: [2]}"
)

// withRecipe adds the arguments that run a sweep with a recipe of the test's own.
func (c *cluster) withRecipe(args []string, recipe string) []string {
	dir := c.t.TempDir()
	writeFile(c.t, filepath.Join(dir, "own.yaml"), "waive: {parsers-missing: a test}\n"+recipe)
	return append(args, "--recipes", dir, "--recipe", "own")
}
