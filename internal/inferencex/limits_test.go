package inferencex_test

import (
	"fmt"
	"strings"
	"testing"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func TestTextsThatPointsRepeatAreBounded(t *testing.T) {
	multinode := func(worker string) string {
		const sizes = "num-worker: 1, tp: 8, ep: 1, dp-attn: false, "
		entry := "prefill: {" + sizes + worker + "}, decode: {" + sizes + worker + "}"
		return edit("multinode: false", "multinode: true", "tp: 8", entry, "tp: 4", entry)
	}
	for _, tc := range []struct {
		name  string
		limit int
		with  func(text string) string
	}{
		{"config key", 255, func(text string) string { return edit("demo:", "? "+text+"\n:") }},
		{"image", 512, func(text string) string { return edit("vllm:1", text) }},
		{"model", 512, func(text string) string { return edit("org/Model", text) }},
		{"model-prefix", 255, func(text string) string { return edit("prefix: m", "prefix: "+text) }},
		{"precision", 255, func(text string) string { return edit("fp4", text) }},
		{"framework", 255, func(text string) string { return edit("framework: vllm", "framework: "+text) }},
		{"name", 255, func(text string) string { return edit("lmcache", text) }},
		{"version", 255, func(text string) string { return edit(`"1.10"`, text) }},
		{"hardware", 255, func(text string) string { return multinode("hardware: " + text) }},
		{"additional-settings", 16<<10 - 1, func(text string) string { return multinode("additional-settings: [" + text + "]") }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, err := expand(tc.with(strings.Repeat("x", tc.limit)), request.Selection{})
			testrig.Check(t, err)
			_, err = expand(tc.with(strings.Repeat("x", tc.limit+1)), request.Selection{})
			testrig.WantError(t, err, "m.yaml:", tc.name, "limit")

			_, err = expand(tc.with(strings.Repeat("x", 100_000)), request.Selection{})
			if len(err.Error()) > 1000 {
				t.Errorf("the refusal is %d bytes long", len(err.Error()))
			}
		})
	}
	_, err := expand(edit("image: vllm:1", "image: |\n    vllm:1"), request.Selection{})
	testrig.WantError(t, err, `image "vllm:1\n" holds a line break`)
}

// aliasedMaster returns a small file that has one entry for every pair of n blocks and n entries.
func aliasedMaster(key string, n int) yamlfile.File {
	entries := "&e {tp: 1, kv-offloading: none, conc-list: [1]}" + strings.Repeat(", *e", n-1)
	blocks := "&b {search-space: [" + entries + "]}" + strings.Repeat(", *b", n-1)
	head, _, _ := strings.Cut(edit("demo:", key+":"), "    agentic-coding:")
	return yamlfile.File{Name: key + ".yaml", Content: head + "    agentic-coding: [" + blocks + "]\n"}
}

func TestLimitsAreOnAllTheFilesTogether(t *testing.T) {
	runnersFile := yamlfile.File{Name: "r.yaml", Content: runners}
	var heavy []yamlfile.File
	for i := range 64 {
		heavy = append(heavy, aliasedMaster(fmt.Sprint("c", i), 400)) // 1.3 million values each
	}
	_, err := inferencex.Load(heavy, runnersFile)
	testrig.WantError(t, err, "c1.yaml:", "2000000 values")

	var many []yamlfile.File
	for i := range 2 {
		var text strings.Builder
		text.WriteString(edit("demo:", fmt.Sprintf("c%d: &c", i)))
		for n := range 5000 {
			fmt.Fprintf(&text, "c%d-%d: *c\n", i, n)
		}
		many = append(many, yamlfile.File{Name: fmt.Sprint(i, ".yaml"), Content: text.String()})
	}
	_, err = inferencex.Load(many, runnersFile)
	testrig.WantError(t, err, "1.yaml:", "more than 10000 configs")
}

func TestAMistakeThatAliasesRepeatIsReportedOnce(t *testing.T) {
	file := aliasedMaster("c", 200)
	_, err := expand(strings.Replace(file.Content, "tp:", "tq:", 1), request.Selection{})
	testrig.WantError(t, err, `unknown field "tq"`)
	if problems := yamlfile.ProblemsOf(err); len(problems) != 1 {
		t.Errorf("the problems are %v, want one", problems)
	}
}

func TestRowsAreBoundedOverAllChangelogEntries(t *testing.T) {
	masters := []yamlfile.File{aliasedMaster("a", 10), aliasedMaster("b", 10)}
	for i := range masters { // 30,000 rows each
		masters[i].Content = strings.Replace(masters[i].Content, "[1]", "[1"+strings.Repeat(", 1", 299)+"]", 1)
	}
	catalog, err := inferencex.Load(masters, yamlfile.File{Name: "r.yaml", Content: runners})
	testrig.Check(t, err)
	changes := []inferencex.Change{{ConfigKeys: []string{"a"}}, {ConfigKeys: []string{"b"}}}
	_, err = catalog.ExpandChanges(changes, request.Selection{AllEvals: true, EvalsOnly: true}, nil)
	testrig.WantError(t, err, "more than 50000 points")
}
