package sweepfile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func TestACommandIsSplitAsItWasPasted(t *testing.T) {
	want := []string{"vllm", "serve", "a/b", "--json", `{"a": "$b; c"}`}
	for _, text := range []string{
		`vllm serve a/b --json '{"a": "$b; c"}'`,
		"vllm serve a/b \\\n  --json '{\"a\": \"$b; c\"}'\n",
		"vllm serve a/b \\ \r\n  --json '{\"a\": \"$b; c\"}' \\\r\n",
		`vllm serve a/b \ --json "{\"a\": \"\$b; c\"}"`,
		"vllm\u00a0serve a/b --json '{\"a\": \"$b; c\"}'",
		"# the server; it costs $HOME\nvllm serve a/b --json '{\"a\": \"$b; c\"}'",
	} {
		if got, err := Split(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"a && b", "a > log", "a $(b)", "a `b`", `a "${B}"`, "a ~/b", "a --b=~/c", "a 'b"} {
		if got, err := Split(text); err == nil {
			t.Errorf("%q gave %q, want a refusal", text, got)
		}
	}
}

func TestAWorkloadTravelsUnderTheHashOfItsContent(t *testing.T) {
	dir := t.TempDir()
	attach := func(content, load string) (*request.SweepFile, error) {
		testrig.Check(t, os.WriteFile(filepath.Join(dir, "my chats.jsonl"), []byte(content), 0o644))
		sent := &request.SweepFile{File: yamlfile.File{Name: "s.yaml",
			Content: "servers: {s: {command: vllm serve a/b}}\nloads: {l: {workload: my chats.jsonl, " + load + "}}"}}
		file, err := Parse(sent.File)
		testrig.Check(t, err)
		snapshot, _, err := file.Attach(Source{Dir: dir}, sent)
		if err != nil {
			return nil, err
		}
		if inTree, err := snapshot.ReadFile(sent.Workloads[0].Path); err != nil || string(inTree) != content {
			t.Errorf("the tree has %q, %v", inTree, err)
		}
		return sent, nil
	}
	first, err := attach(`{"prompt": "one"}`, "conc: 1")
	testrig.Check(t, err)
	edited, err := attach(`{"prompt": "two"}`, "conc: 1")
	testrig.Check(t, err)
	if first.Workloads[0].Hash == edited.Workloads[0].Hash {
		t.Error("an edited workload has the same hash")
	}
	_, err = attach("no format has this", "conc: 1")
	testrig.WantError(t, err, "s.yaml:2:13", "ShareGPT")
	_, err = attach(`{"prompt": "one"}`, "speed: 1")
	testrig.WantError(t, err, "s.yaml:2:13", "time")
}

func TestThePublishedSchemaIsCurrent(t *testing.T) {
	published := testrig.ReadJSON[Schema](t, filepath.Join(testrig.Root(), "docs", "sweep-file.schema.json"))
	current, err := json.Marshal(JSONSchema())
	testrig.Check(t, err)
	if diff := cmp.Diff(published, testrig.Unmarshal[Schema](t, current)); diff != "" {
		t.Errorf("write it again with orchestrator schema:\n%s", diff)
	}
}
