package submission_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/tree"
	"gpusweep/internal/yamlfile"
)

const (
	scriptPath  = "benchmarks/single_node/agentic/m_fp4_b300.sh"
	libraryPath = "benchmarks/benchmark_lib.sh"
)

// unedited is a checkout with one script.
var unedited = map[string]string{
	scriptPath:  `source "$(dirname "$0")/../../benchmark_lib.sh"`,
	libraryPath: "serve() { vllm serve; }",
	"README.md": "About",
}

// checkout returns unedited with some edits. An empty text removes a file.
func checkout(t *testing.T, edits map[string]string) *tree.Tree {
	t.Helper()
	files := maps.Clone(unedited)
	maps.Copy(files, edits)
	dir := t.TempDir()
	for name, content := range files {
		if content != "" {
			testrig.Check(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
			testrig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
	}
	snapshot, err := tree.Take(t.Context(), dir)
	testrig.Check(t, err)
	return snapshot.Tree
}

func routingLibrary(t *testing.T) []yamlfile.File { return slices.Concat(builtInRecipes(t), library) }

func TestRoutes(t *testing.T) {
	const taggedScript = "benchmarks/single_node/agentic/m_fp4_b300_vllm.sh"
	for name, tc := range map[string]struct {
		edits   map[string]string
		recipe  string
		ownFile bool
		route   submission.Route
		reason  string
	}{
		"a built-in recipe matches": {route: "script"},
		"script removed":            {edits: map[string]string{scriptPath: ""}, route: "none", reason: "no script at " + taggedScript},
		"own recipe":                {ownFile: true, route: "recipe", reason: scriptPath + " is not used"},
		"own recipe and no script":  {ownFile: true, edits: map[string]string{scriptPath: ""}, route: "recipe"},
		"script by name":            {recipe: "script", route: "script", reason: "--recipe"},
		"recipe by name":            {recipe: "m", edits: map[string]string{scriptPath: "new"}, route: "recipe", reason: "is not used"},
	} {
		t.Run(name, func(t *testing.T) {
			req := draft(config("c", agentic(plain("1, 2"))), request.Options{Recipe: tc.recipe})
			req.Checkout = checkout(t, tc.edits)
			if tc.ownFile {
				req.Recipes = library[:1]
			}
			files := routingLibrary(t)
			coverage, _, err := submission.Cover(req, files)
			testrig.Check(t, err)
			if len(coverage) != 1 || coverage[0].Points != 2 || coverage[0].Route != tc.route ||
				!strings.Contains(coverage[0].Reason, tc.reason) {
				t.Fatalf("got %+v, want both points by %s, because %q", coverage, tc.route, tc.reason)
			}

			prepared, err := submission.Prepare(req, files)
			if tc.route == submission.RouteNone {
				if err == nil || !strings.Contains(err.Error(), tc.reason) {
					t.Fatalf("got %v, want a refusal", err)
				}
				return
			}
			testrig.Check(t, err)
			for _, j := range prepared.Jobs {
				byScript := tc.route == submission.RouteScript
				if (j.Recipe == "script") != byScript {
					t.Errorf("a job has recipe %s", j.Recipe)
				}
			}
		})
	}
}

func TestAScriptsResultIsReusedOnlyFromTheSameTree(t *testing.T) {
	identity := func(edits map[string]string) [2]string {
		req := draft(config("c", agentic(plain("1"))), request.Options{})
		req.Checkout = checkout(t, edits)
		prepared, err := submission.Prepare(req, routingLibrary(t))
		testrig.Check(t, err)
		launches, err := prepared.Launches()
		testrig.Check(t, err)
		return [2]string{prepared.Jobs[0].Arm, launches[0]}
	}
	original := identity(nil)
	for path, counts := range map[string]bool{
		scriptPath:                   true,
		libraryPath:                  true,
		"utils/named-by-nothing.txt": true,
		"utils/x-master.yaml":        true,
		"README.md":                  false,
		"docs/new.md":                false,
		"perf-changelog.yaml":        false,
		"configs/amd-master.yaml":    false,
	} {
		edited := identity(map[string]string{path: "edited"})
		if (edited[0] != original[0]) != counts || (edited[1] != original[1]) != counts {
			t.Errorf("editing %s gave the arm and launch %v, after %v", path, edited, original)
		}
	}
}

func TestAScriptIsNotToldOtherSizesThanItsLabels(t *testing.T) {
	req := draft(config("c", agentic(plain("1"))), request.Options{Vary: vary("env.TP", "2", "4")})
	req.Checkout = checkout(t, nil)
	_, err := submission.Prepare(req, routingLibrary(t))
	testrig.WantError(t, err, "$TP cannot be set here")
}

func TestAStoredSweepPlansItsScriptsWithoutTheCheckout(t *testing.T) {
	const speculating = "{tp: 4, spec-decoding: mtp, kv-offloading: none, conc-list: [1]}"
	const mtpPath = "benchmarks/single_node/agentic/m_fp4_b300_mtp.sh"
	req := draft(config("c", agentic(speculating)), request.Options{})
	req.Checkout = checkout(t, map[string]string{mtpPath: "serve > /workspace/server.log"})
	prepared, err := submission.Prepare(req, routingLibrary(t))
	testrig.Check(t, err)
	data, err := json.Marshal(prepared.Record)
	testrig.Check(t, err)
	stored := testrig.Unmarshal[request.Record](t, data)

	diagnosis, err := submission.Experiment(&stored, &prepared.Jobs[0],
		request.Suspicion{Suspect: "a", Control: "b", Trait: job.SpecDecoding})
	testrig.Check(t, err)
	for i, want := range []string{mtpPath, scriptPath} {
		plans, err := submission.NewPlanner(&stored)(&diagnosis.Jobs[i], nil, node.Facts{})
		testrig.Check(t, err)
		p := plans[0]
		if p.Tree != req.Checkout.Hash() || p.ScriptPath != want || p.Needs.Container != (want == mtpPath) {
			t.Errorf("the plan has %+v and needs %+v, want %s", p.Provenance, p.Needs, want)
		}
	}
}

func TestSkipUnsupportedListsWhatHasNoRoute(t *testing.T) {
	master := config("has-none", fixed("{tp: 2, conc-list: [4]}"))
	req := draft(master+config("runs", agentic(plain("1"))), request.Options{SkipUnsupported: true})
	req.Checkout = checkout(t, nil)
	prepared, err := submission.Prepare(req, routingLibrary(t))
	testrig.Check(t, err)
	if len(prepared.Jobs) != 1 || len(prepared.Skipped) != 1 || !strings.HasPrefix(prepared.Skipped[0].Message, "has-none: ") {
		t.Errorf("got %d jobs, and skipped %v", len(prepared.Jobs), prepared.Skipped)
	}

	req.Masters[0].Content = master
	_, err = submission.Prepare(req, routingLibrary(t))
	if err == nil || !strings.Contains(err.Error(), "was skipped") || !strings.Contains(err.Error(), "fixed_seq_len/m_fp4_b300.sh") {
		t.Errorf("got %v, want the skipped point and its reason", err)
	}
}

func TestFilesOfTheTreeAreNotSentAgain(t *testing.T) {
	req := draft(config("c", agentic(plain("1"))), request.Options{})
	req.Checkout = checkout(t, map[string]string{"configs/master.yaml": req.Masters[0].Content, "configs/runners.yaml": "other"})
	sent := submission.Draft{Request: *req.WithoutTreeFiles(func(name string) string { return "configs/" + name })}
	if sent.Masters[0].Content != "" || sent.Runners != req.Runners {
		t.Fatalf("sent %+v and %+v", sent.Masters, sent.Runners)
	}
	testrig.Check(t, sent.UseCheckout(req.Checkout))
	if sent.Masters[0].Content == "" || sent.Masters[0] != req.Masters[0] {
		t.Errorf("received %+v, want %+v", sent.Masters, req.Masters)
	}
}
