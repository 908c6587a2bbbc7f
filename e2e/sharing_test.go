package e2e

import (
	"strings"
	"testing"

	"gpusweep/internal/job"
)

// sameServer is a recipe whose server does not depend on the concurrency.
const sameServer = `engine: vllm
flags: {--max-model-len: 20480, --enable-prefix-caching: true}
load: {corpus: generated, max-context: 18432}
`

func TestLoadsTakeTurnsOnOneServer(t *testing.T) {
	c := newCluster(t)
	h := c.addHost("a", "b300")
	submit := c.withRecipe(c.sweep(4, "{tp: 8, kv-offloading: none, conc-list: [1, 2, 3, 4]}"), sameServer)
	c.run(append(submit, "--share-server")...).wants(0)

	// The first load is given up, and the agent is replaced during the second.
	c.awaitJob("j1", "start its load", inWorkload)
	c.run("cancel", "j1").wants(0)
	c.awaitJob("j2", "start its load", inWorkload)
	h.kill()
	h.start()
	c.awaitJob("j4", "end", ended)
	h.wantNoProcesses()

	results := decode[[]job.Result](c.run("results", "s1", "--json"))
	if len(results) < 3 {
		t.Fatalf("%d results, want those of j2, j3 and j4", len(results))
	}
	for _, r := range results {
		if r.Attempt != results[0].Attempt || r.SharedServer.Number != r.Point.Conc || !strings.HasSuffix(r.Arm, "-shared") {
			t.Errorf("%s is load %+v of attempt %s, in the arm %s", r.Job, r.SharedServer, r.Attempt, r.Arm)
		}
		if r.Sandbox == "" || r.Environment.Engine == "" || len(r.Environment.Commands) == 0 {
			t.Errorf("%s was made with %+v", r.Job, r.Environment)
		}
	}
	if log := c.run("logs", "j3").wants(0).stdout; strings.Count(log, "Application startup complete") != 1 {
		t.Errorf("the server did not start once:\n%s", log)
	}
	c.run("logs", "j3", "--file", "result.json").wants(0, `"conc": 3`)
}
