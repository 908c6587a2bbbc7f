package e2e

import (
	"testing"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

func TestAnSLOSearchKeepsItsServerLoaded(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	submit := c.withRecipe(c.sweep(4, "{tp: 8, kv-offloading: none, conc-list: [1]}"), sameServer)
	submit = append(submit, "--slo", "p90 ttft < 600s", "--max-conc", "2", "--vary", "max-num-seqs=8")
	c.run(append(submit, "--dry-run")...).wants(0, "at most 40 jobs")
	c.run(append(submit, "--watch")...).wants(0, "tp8 max-num-seqs=8: conc 2", "goes no higher than 2")

	results := decode[[]job.Result](c.run("results", "s1", "--json"))
	if len(results) != 2 || results[0].Attempt != results[1].Attempt {
		t.Errorf("want two loads of one attempt, got %+v", results)
	}
	if search := get[api.Search](c, "/sweeps/s1/search"); search.Answers[0].Conc != 2 {
		t.Errorf("the API says %+v", search)
	}
	c.run("results", "s1", "--format", "csv").wants(0, ",max-num-seqs,framework,", ",8,vllm,")
	c.forgetFlags()
	c.run("results", "best", "s1", "--interactivity", "0.01").wants(0, "is tp8 max-num-seqs=8")
	c.run("sweeps", "s1").wants(0, "GPU-hours")
}

func TestAGangAnswersAnSLOSearchAndAnEval(t *testing.T) {
	testrig.Long(t)
	c := newCluster(t)
	for _, name := range []string{"a", "b"} {
		t.Cleanup(c.newHost(name, "b300").onLoopback().start().logAttemptsIfFailed)
	}
	search := c.gangSweep(nativeGang, "{conc-list: [1, 2], "+onePlusOne+"}")
	c.run(append(search, "--slo", "p90 ttft < 600s", "--watch")...).wants(0, "goes no higher than 2")
	if loads := decode[[]job.Result](c.run("results", "s1", "--json")); len(loads) != 2 {
		t.Errorf("want a load at 1 and one at 2, got %+v", loads)
	}

	withEval := c.gangMaster(nativeGang, "isl: 8192, osl: 1024", "{conc-list: [16], "+onePlusOne+"}")
	c.run("submit", "--config-files", withEval, "--evals-only", "--watch").wants(0)
	if score := decode[[]job.Result](c.run("results", "s2", "--json"))[0].Summary.Eval; score == nil {
		t.Error("the eval has no score")
	}
}
