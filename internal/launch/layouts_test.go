package launch_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/configs"
	"gpusweep/internal/launch"
	"gpusweep/internal/node"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

var update = flag.Bool("update", false, "rewrite the expected plans in testdata")

// A layout is a file of testdata: one search-space entry, and whatever says how to launch it.
type layout struct {
	Framework string `yaml:"framework,required"`
	Runner    string `yaml:"runner,required"`
	Scenarios string `yaml:"scenarios,required"`
	// One of these is given: a recipe of ours, one of srt-slurm's, or AMD's file of models.
	Recipe    string `yaml:"recipe"`
	SrtRecipe string `yaml:"srt-recipe"`
	AMDModels string `yaml:"amd-models"`
}

func (l layout) describe(t *testing.T) *launch.Description {
	multinode := strings.Contains(l.Scenarios, "prefill:")
	master := fmt.Sprintf("c: {image: 'engine:1', model: org/M, model-prefix: m, precision: fp8, framework: %s, "+
		"runner: %s, multinode: %t, scenarios: {%s}}", l.Framework, l.Runner, multinode, l.Scenarios)
	runners := fmt.Sprintf("labels: {%[1]s: [a]}\nhardware: {%[1]s: {available-cpu-dram-mib: 1000000, gpus-per-node: 8}}", l.Runner)
	req := submission.Draft{Request: request.Request{
		Masters: []yamlfile.File{{Name: "master.yaml", Content: master}},
		Runners: yamlfile.File{Name: "runners.yaml", Content: runners},
	}}
	req.Selection.NoEvals = true
	if l.Recipe != "" {
		req.Recipe = "own"
		req.Recipes = []yamlfile.File{{Name: "own.yaml", Content: l.Recipe}}
	}
	for path, content := range map[string]string{
		"srt-slurm-recipes/r.yaml": l.SrtRecipe, "amd_utils/models.yaml": l.AMDModels, "amd_utils/models_atom.yaml": l.AMDModels,
	} {
		at := request.Location{Repo: request.InferenceX, Path: "benchmarks/multi_node/" + path}
		req.Copies = append(req.Copies, request.RepoFile{Location: at, Content: []byte(content)})
	}

	builtIn, err := recipes.ReadDir(configs.Recipes())
	testrig.Check(t, err)
	rows, _, err := req.Expand()
	testrig.Check(t, err)
	described, err := req.Describe(builtIn, rows, node.Facts{})
	testrig.Check(t, err)
	testrig.Check(t, slices.Concat(described.Errors, described.Missing).Err())
	return described.Launches[0]
}

// text is all that a launch runs, needs and waits for.
func text(d *launch.Description) string {
	var b strings.Builder
	needs := d.Plans().Needs()
	fmt.Fprintf(&b, "# %s\n# %d GPUs, on %d hosts with up to %d each\n", d.Title(), d.Point.GPUs(), needs.Hosts(), needs.GPUs)
	b.WriteString(d.Script() + "\n")
	for _, check := range d.Member.Head.Ready {
		fmt.Fprintf(&b, "# wait for %s on host %d: %s %s", check.Process, check.Member, check.Kind, check.Target)
		if check.Prefill+check.Decode > 0 {
			fmt.Fprintf(&b, " to list %d and %d engines", check.Prefill, check.Decode)
		}
		b.WriteString("\n")
	}
	for _, endpoint := range d.Member.Head.Metrics {
		fmt.Fprintf(&b, "# scrape %s %d at %s\n", endpoint.Role, endpoint.Worker, endpoint.URL)
	}
	fmt.Fprintf(&b, "# send a load of kind %s to %s\n", d.Workload.Kind, d.Workload.URL)
	return b.String()
}

// Each layout has the plan that is expected for it. After a change that is meant to
// alter plans, run `go test ./internal/launch -update` and read the diff.
func TestLayouts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no layouts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, err := yamlfile.Read(path)
			testrig.Check(t, err)
			d := yamlfile.MustDecode[layout](file).describe(t)
			if len(d.Hosts) == 1 {
				checkStaysOnItsHost(t, d)
			}

			expected := strings.TrimSuffix(path, ".yaml") + ".plan"
			if *update {
				testrig.Check(t, os.WriteFile(expected, []byte(text(d)), 0o644))
			}
			want, err := os.ReadFile(expected)
			testrig.Check(t, err)
			if diff := cmp.Diff(string(want), text(d)); diff != "" {
				t.Errorf("the plan changed; if that is intended, run with -update (-want +got):\n%s", diff)
			}
		})
	}
}

// fixedPort matches a port that is written as a number, in an address, a flag or a variable.
var fixedPort = regexp.MustCompile(`(?i)(127\.0\.0\.1:|\*:|port[ =])\d+`)

func checkStaysOnItsHost(t *testing.T, d *launch.Description) {
	if d.Needs.Gang != nil || d.Needs.HostAccess || len(d.Member.Ports()) > 0 {
		t.Errorf("a launch on one host needs %+v and the ports %v", d.Needs, d.Member.Ports())
	}
	if found := fixedPort.FindString(text(d)); found != "" || strings.Contains(text(d), "0.0.0.0") {
		t.Errorf("a launch on one host has the fixed port %q, or listens beyond loopback", found)
	}
}
