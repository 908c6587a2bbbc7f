package failure_test

import (
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func classify(t *testing.T, log io.Reader, extra ...yamlfile.File) job.Finding {
	t.Helper()
	catalog, err := failure.Load(extra...)
	testrig.Check(t, err)
	c := catalog.Classifier()
	testrig.Check(t, c.Read("log", log))
	return c.Finding()
}

func TestModelLabelledLogs(t *testing.T) {
	labels := testrig.ReadJSON[struct {
		Classes map[string]job.Finding
		Logs    []struct {
			File, Class, Evidence string
			Line                  int `json:"evidence_line"`
		}
	}](t, testrig.Shared(t, "failures", "labels.json"))
	if len(labels.Logs) == 0 {
		t.Fatal("no samples")
	}
	for _, want := range labels.Logs {
		log, err := os.ReadFile(testrig.Shared(t, "failures", want.File))
		testrig.Check(t, err)
		got, class := classify(t, strings.NewReader(string(log))), labels.Classes[want.Class]
		if got.Class != want.Class || got.Blame != class.Blame || got.Action != class.Action || got.Line != want.Line || !strings.Contains(got.Evidence, want.Evidence) {
			t.Errorf("%s: got %s (%s, %s) from line %d, %q; want %s from line %d", want.File, got.Class, got.Blame, got.Action, got.Line, got.Evidence, want.Class, want.Line)
		}
	}
}

// Each paragraph of the file is a class and then a log of that class.
func TestWordings(t *testing.T) {
	text, err := os.ReadFile("testdata/wordings.txt")
	testrig.Check(t, err)
	for paragraph := range strings.SplitSeq(string(text), "\n\n") {
		want, log, _ := strings.Cut(paragraph, "\n")
		if got := classify(t, strings.NewReader(log)); got.Class != want {
			t.Errorf("classed as %s by line %d, want %s:\n%s", got.Class, got.Line, want, log)
		}
	}
}

func TestOperatorsExtendTheCatalog(t *testing.T) {
	site := yamlfile.File{Name: "site.yaml", Content: `
classes:
  psu-fault: {blame: node, action: quarantine}
  gpu-oom: {blame: ambiguous, action: score}
signatures:
  - {class: psu-fault, text: [PSU], match: 'psu \d failed'}
`}
	_, err := failure.Load(site)
	testrig.WantError(t, err, "site.yaml:6:", "shorter than 4")

	site.Content = strings.Replace(site.Content, "[PSU]", "['BMC: PSU']", 1)
	if got := classify(t, strings.NewReader("ok\nbmc: PSU 2 failed\n"), site); got.Class != "psu-fault" || got.Line != 2 || got.Action != job.Quarantine {
		t.Errorf("got %+v", got)
	}
	if got := classify(t, strings.NewReader("CUDA out of memory"), site); got.Action != job.Score {
		t.Errorf("the overridden class has action %s", got.Action)
	}
}

// endless repeats a text.
type endless string

func (e endless) Read(p []byte) (n int, _ error) {
	for len(p)-n >= len(e) {
		n += copy(p[n:], e)
	}
	return max(n, copy(p, e)), nil
}

func TestLargeLogsTakeConstantMemory(t *testing.T) {
	for _, filler := range []endless{"INFO Engine 000: Avg prompt throughput: 9120.4 tokens/s\n", "\rLoading 37%"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := classify(t, io.MultiReader(io.LimitReader(filler, 24<<20), strings.NewReader("\rtorch.OutOfMemoryError: CUDA out of memory\nbye\n")))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; got.Class != "gpu-oom" || !strings.HasSuffix(got.Excerpt, "bye") || allocated > 12<<20 {
			t.Errorf("got %s after allocating %d bytes", got.Class, allocated)
		}
	}
}

func BenchmarkClassify(b *testing.B) {
	const size = 64 << 20
	catalog, err := failure.Load()
	testrig.Check(b, err)
	b.SetBytes(size)
	for b.Loop() {
		testrig.Check(b, catalog.Classifier().Read("log", io.LimitReader(endless("INFO Engine 000: Avg prompt throughput: 9120.4 tokens/s\n"), size)))
	}
}
