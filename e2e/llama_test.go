package e2e

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/configs"
	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

func TestRealLlamaServer(t *testing.T) {
	server := testrig.Tool(t, "llama-server",
		"micromamba create -p DIR -c conda-forge llama.cpp, or brew install llama.cpp")
	c := newCluster(t)
	h := &host{cluster: c, name: "laptop", home: t.TempDir(), flags: []string{"--label", "cluster:cpu"}}
	h.env = []string{"PATH=" + filepath.Dir(server)}
	writeFile(t, filepath.Join(h.home, "models", "tiny.gguf"), "")
	execute(t, command("simfleet", "gguf", filepath.Join(h.home, "models", "tiny.gguf"))).wants(0)
	// In traces this short, every turn adds two messages, so the tokens can be counted.
	execute(t, command("simfleet", "traces", filepath.Join(h.home, "datasets", "small-traces"), "--traces", "3",
		"--turns", "4", "--context", "1000", "--output", "16")).wants(0)
	recipe, err := fs.ReadFile(configs.Recipes(), "llamacpp-cpu.yaml")
	testrig.Check(t, err)
	own := writeFile(t, filepath.Join(t.TempDir(), "llamacpp-cpu.yaml"),
		strings.Replace(string(recipe), "corpus: generated", "corpus: small-traces", 1))
	h.start()
	c.run("submit", "--config-files", "configs/sweeps/llamacpp-tiny.yaml", "--recipes", filepath.Dir(own),
		"--duration", "8", "--warmup-requests-per-lane", "1", "--watch").wants(0, "recipe llamacpp-cpu")

	result := decode[[]job.Result](c.run("results", "--json"))[0]
	a := testrig.Unmarshal[measure.Aggregate](t, result.Metrics)
	if result.Simulated || !a.Run.Calibrated || a.Accounting.Errors > 0 || *result.Summary.CacheHitRate <= 0 {
		t.Errorf("result is %+v, run %+v", result.Summary, a.Run)
	}

	// In this model's ChatML, with one token per letter, a message costs its
	// role and 4 more, and the prompt 12 more. The marker is 20 tokens.
	const marker, frame, user, assistant = 20, 12, 4 + len("user"), 4 + len("assistant")
	previous, later := map[string]measure.Record{}, 0
	requestLog := c.run("logs", "j1", "--file", "requests.jsonl").wants(0).stdout
	for dec := json.NewDecoder(strings.NewReader(requestLog)); dec.More(); {
		var r measure.Record
		testrig.Check(t, dec.Decode(&r))
		want := r.RecordedInput + marker + frame + user + r.Turn*(user+assistant)
		if r.InputTokens != want || r.OutputTokens != r.RequestedOutput {
			t.Errorf("%s turn %d: the server counted %d in and %d out, want %d and %d", r.Stream, r.Turn,
				r.InputTokens, r.OutputTokens, want, r.RequestedOutput)
		}
		if before, ok := previous[r.Stream]; ok && before.Turn == r.Turn-1 {
			later++
			if *r.CachedTokens < r.HitBlocks*64 {
				t.Errorf("%s turn %d: %d tokens were cached, want its %d shared blocks", r.Stream, r.Turn,
					*r.CachedTokens, r.HitBlocks)
			}
		}
		previous[r.Stream] = r
	}
	if later == 0 {
		t.Error("no conversation had a second turn")
	}
}
