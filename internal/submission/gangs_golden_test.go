package submission_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"

	"gpusweep/configs"
	"gpusweep/internal/inferencex"
	"gpusweep/internal/inferencex/clone"
	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/inferencex/srt"
	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

// A gangGolden is what InferenceX's own tools launched for a multi-node row.
type gangGolden struct {
	Point     json.RawMessage
	Hosts     []plan.Host
	Processes []launch.DescribedProcess
	Files     map[string]json.RawMessage
	Nginx     *launch.DescribedProxy
	Ready     *struct {
		Prefill, Decode int
		Timeout         plan.Seconds `json:"timeout_s"`
	}
	Tool       struct{ Ref string }
	ClientRuns [][]string `json:"client_runs"`
}

func builtInRecipes(t testing.TB) []yamlfile.File {
	files, err := recipes.ReadDir(configs.Recipes())
	testrig.Check(t, err)
	return files
}

// copiesOf reads a directory as if it were a checkout of InferenceX.
func copiesOf(t testing.TB, dir string) request.Copies {
	var copies request.Copies
	top := os.DirFS(dir)
	err := fs.WalkDir(top, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(top, path)
		copies = append(copies, request.RepoFile{Location: request.Location{Repo: request.InferenceX, Path: path}, Content: content})
		return err
	})
	testrig.Check(t, err)
	return copies
}

func TestGangGoldens(t *testing.T) {
	dir := testrig.Shared(t, "multi-node")
	srtSlurm, err := clone.Open(t.Context(), []string{filepath.Join(dir, "srt-slurm")})
	testrig.Check(t, err)
	req := submission.Draft{SrtSlurm: srtSlurm}
	req.Copies = copiesOf(t, filepath.Join(dir, "inferencex"))
	paths, err := filepath.Glob(filepath.Join(dir, "goldens", "*.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no goldens: %v", err)
	}

	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := testrig.ReadJSON[gangGolden](t, path)
			row, err := inferencex.ParseRow(want.Point)
			testrig.Check(t, err)
			described, err := req.Describe(builtInRecipes(t), []inferencex.Row{*row}, node.Facts{})
			testrig.Check(t, err)
			testrig.Check(t, described.Errors.Err())
			got := described.Launches[0]
			if len(want.Hosts) == 1 {
				got = onFabric(t, &req, got, want.Hosts)
			}

			same := func(what string, want, got any, options ...cmp.Option) {
				t.Helper()
				if diff := cmp.Diff(want, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
					t.Errorf("%s differ (-recorded +rendered):\n%s", what, diff)
				}
			}
			same("the hosts", want.Hosts, got.Hosts, cmpopts.IgnoreFields(plan.Host{}, "Interface", "RDMA"))
			same("the processes", withoutReplaced(want.Processes), withoutReplaced(got.Processes),
				cmpopts.IgnoreFields(launch.DescribedProcess{}, "Name"))
			same("the proxies", want.Nginx, got.Nginx)
			if len(want.Files)+len(got.Files) > 0 {
				same("the files", testrig.AsJSON(t, want.Files), parsedFiles(t, got.Files))
			}

			head := got.Members.Head()
			for _, p := range want.Processes {
				if p.Role == "client" {
					same("the clients' hosts", p.Host, head.Member.Index)
				}
			}
			if ready := want.Ready; ready != nil {
				first := head.Member.Head.Ready[0]
				same("the deadlines", ready.Timeout, first.Timeout)
				// The oldest dialect does not wait for all of a worker's data-parallel ranks.
				if first.Kind != plan.CheckHTTP && !strings.HasPrefix(want.Tool.Ref, "aflowers/") {
					same("the engines waited for", []int{ready.Prefill, ready.Decode}, []int{first.Prefill, first.Decode})
				}
			}
			checkClientRuns(t, want.ClientRuns, got.Concs, head)
		})
	}
}

// withoutReplaced leaves out the processes that the agent stands in for.
func withoutReplaced(processes []launch.DescribedProcess) []launch.DescribedProcess {
	return slices.DeleteFunc(slices.Clone(processes), func(p launch.DescribedProcess) bool {
		return p.Role == job.RoleInfra || p.Role == job.RoleProxy || p.Role == "client"
	})
}

// checkClientRuns compares the fixed-length loads with the recorded commands of InferenceX's clients.
func checkClientRuns(t *testing.T, runs [][]string, concs []int, head *plan.Plan) {
	flag := func(argv []string, name string) string { return argv[slices.Index(argv, name)+1] }
	var recordedConcs []int
	for _, argv := range runs {
		if !slices.Contains(argv, "--save-result") {
			continue // a warm-up
		}
		conc, err := strconv.Atoi(flag(argv, "--max-concurrency"))
		testrig.Check(t, err)
		recordedConcs = append(recordedConcs, conc)
		if conc != head.Point.Conc {
			continue
		}

		w, p := head.Workload, head.Point
		rate := strings.Replace(flag(argv, "--request-rate"), "inf", "0", 1)
		chat := slices.Contains(argv, "--use-chat-template") || slices.Contains(argv, "--dsv4")
		want := []string{flag(argv, "--model"), flag(argv, "--num-prompts"), rate, strconv.FormatBool(chat)}
		got := []string{w.Model, strconv.Itoa(w.Fixed.Requests), fmt.Sprint(w.Fixed.Rate), strconv.FormatBool(w.Chat)}
		if !slices.Equal(want, got) {
			t.Errorf("the model, requests, rate and chat template are %v, and were recorded as %v", got, want)
		}
		// InferenceX takes the GPU counts of its per-GPU figures from the name of the result.
		counts := fmt.Sprintf("_gpus_%d_ctx_%d_gen_%d.json", p.GPUs(), p.Prefill.GPUs(), p.Decode.GPUs())
		if !p.TransfersKV() {
			counts = fmt.Sprintf("_gpus_%d.json", p.GPUs())
		}
		if result := flag(argv, "--result-filename"); !strings.HasSuffix(result, counts) {
			t.Errorf("the GPUs are counted as %s, and the recorded result is %s", counts, result)
		}
	}
	slices.Sort(recordedConcs)
	if len(runs) > 0 && !slices.Equal(recordedConcs, concs) {
		t.Errorf("the concurrencies are %v, and were recorded as %v", concs, recordedConcs)
	}
}

// onFabric renders an srt-slurm recipe of one host at that host's address and srt-slurm's own ports, as it was
// recorded. By itself, it would listen on loopback and have the node pick its ports.
func onFabric(t *testing.T, req *submission.Draft, local *launch.Description, hosts []plan.Host) *launch.Description {
	files := &repo.Reader{Checkout: req.Copies}
	spec, err := launch.Read(srt.Reader(files, ""), launch.Request{Point: local.Point, Hosts: hosts})
	testrig.Check(t, err)
	spec.Client = func(int) (*plan.Plan, error) { return &local.Plan, nil }
	plans, err := spec.Plans(local.Point.Conc)
	testrig.Check(t, err)
	return spec.Describe(plans, local.Concs)
}

// parsedFiles returns files of settings in the form that the recordings have.
func parsedFiles(t *testing.T, files map[string]string) any {
	parsed := map[string]any{}
	for name, text := range files {
		var content any
		testrig.Check(t, yaml.Unmarshal([]byte(plan.Unliteral(text)), &content))
		parsed[name] = content
	}
	return testrig.AsJSON(t, parsed)
}
