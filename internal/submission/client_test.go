package submission_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"gpusweep/configs"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/tree"
	"gpusweep/internal/yamlfile"
)

// prepareWithClients prepares some configs of a checkout that has its own clients.
func prepareWithClients(t *testing.T, keys, library string, driver job.Driver) *submission.Prepared {
	t.Helper()
	const setup = "benchmarks/multi_node/srt-slurm-recipes/configs/"
	files := fstest.MapFS{"infx/bench.py": {Data: []byte(library)}}
	for _, name := range []string{
		"benchmarks/runtime_settings.sh", "benchmarks/srt_agentic.sh",
		"benchmarks/single_node/srt_fixed_sequence.sh", "benchmarks/single_node/srt_eval.sh",
		"benchmarks/multi_node/srt_fixed_sequence.sh", "benchmarks/multi_node/srt_eval.sh",
		setup + "kimik3-atom-dspark-draft.sh", setup + "deepep_config.json",
	} {
		files[name] = &fstest.MapFile{Data: []byte("true")}
	}
	dir := t.TempDir()
	testrig.Check(t, os.CopyFS(dir, os.DirFS(testrig.Shared(t, "inferencex-today", "inferencex-e2e"))))
	testrig.Check(t, os.CopyFS(dir, files))
	snapshot, err := tree.Take(t.Context(), dir)
	testrig.Check(t, err)
	file := func(name string) yamlfile.File {
		read, err := yamlfile.Read(filepath.Join(dir, "configs", name))
		testrig.Check(t, err)
		return read
	}
	req := submission.Draft{Checkout: snapshot.Tree, Request: request.Request{
		Masters:   []yamlfile.File{file("amd-master.yaml"), file("nvidia-master.yaml")},
		Runners:   file("runners.yaml"),
		Selection: request.Selection{ConfigKeys: strings.Fields(keys)},
	}}
	req.Driver = driver
	builtIn, err := recipes.ReadDir(configs.Recipes())
	testrig.Check(t, err)
	prepared, err := submission.Prepare(req, builtIn)
	testrig.Check(t, err)
	return prepared
}

func TestACheckoutsOwnClientsAreTheDefault(t *testing.T) {
	prepared := prepareWithClients(t, "*-sglang-* *-trt *-vllm-agentic-*", "", "")
	planner := submission.NewPlanner(&prepared.Record)
	evals := 0
	for _, j := range prepared.Jobs {
		plans, err := planner(&j, nil, node.Facts{})
		testrig.Check(t, err)
		head := plans.Head()
		ownLoad := head.Workload.Kind == plan.Custom
		if ownLoad == j.Point.EvalOnly || head.Driver != job.DriverScript || head.Tree != prepared.Tree {
			t.Errorf("%s at %d has a %s load, by %+v", j.Config, j.Point.Conc, head.Workload.Kind, head.Provenance)
		}
		if head.Eval != nil {
			evals++
			testrig.WantText(t, plan.CommandLine(head.Eval.Commands[0]), "_node/srt_eval.sh")
		}
	}
	if evals == 0 {
		t.Error("no job has an eval")
	}
}

func TestAChangeOfClientIsAnotherArm(t *testing.T) {
	arms := map[string]bool{}
	for library, driver := range map[string]job.Driver{"old": "", "new": "", "unused": job.DriverNative} {
		arms[prepareWithClients(t, "dsr1-fp8-h200-trt", library, driver).Jobs[0].Arm] = true
	}
	if len(arms) != 3 {
		t.Errorf("three clients have %d arms", len(arms))
	}
}
