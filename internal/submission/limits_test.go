package submission_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func TestRequestsPastALimitAreRefused(t *testing.T) {
	concs := func(n int) string { return "1" + strings.Repeat(",1", n-1) }
	ownRecipe := func(name, settings string) []yamlfile.File {
		return []yamlfile.File{{Name: name, Content: "match: {framework: vllm}\ncommand: [serve]\n" + settings}}
	}
	for _, tc := range []struct {
		name   string
		points int
		change func(*submission.Draft)
		want   string
	}{
		{"a long image", 1, func(r *submission.Draft) { r.Image = strings.Repeat("x", 8<<10) }, "the limit is 512"},
		{"a NUL in the image", 1, func(r *submission.Draft) { r.Image = "a\x00" }, "control character"},
		{"a NUL in a variable", 1, func(r *submission.Draft) { r.Env = map[string]string{"A": "\x00"} }, "NUL"},
		{
			"long flags", 1,
			func(r *submission.Draft) { r.Flags = map[string]string{"a": strings.Repeat("x", 100_000)} },
			"100000 bytes together",
		},
		{
			"a long recipe name", 1,
			func(r *submission.Draft) { r.Recipes = ownRecipe(strings.Repeat("x", 256)+".yaml", "") },
			"the limit is 255",
		},
		{
			"a patch that is not text", 1,
			func(r *submission.Draft) { r.Recipes = []yamlfile.File{{Name: "patches/fix.patch", Content: "\x00"}} },
			"not text",
		},
		{"many nodes", 1, func(r *submission.Draft) { r.Nodes.Only = make([]string, 10_001) }, "limit of 10000"},
		{
			"many nodes on many jobs", 200,
			func(r *submission.Draft) {
				r.Nodes.Except = slices.Repeat([]string{strings.Repeat("n", 100)}, 10_000)
			},
			"128 MiB together",
		},
		{
			"many nodes on many repeats", 2,
			func(r *submission.Draft) {
				r.Nodes.Except = slices.Repeat([]string{strings.Repeat("n", 100)}, 10_000)
				r.Repeat = 100
			},
			"128 MiB together",
		},
		{
			"large plans for many points", 1000,
			func(r *submission.Draft) {
				var files []string
				for i := range 7 {
					files = append(files, fmt.Sprintf("f%d: %s", i, strings.Repeat("x", 90_000)))
				}
				r.Recipes = ownRecipe("m.yaml", "files: {"+strings.Join(files, ", ")+"}")
			},
			"512 MiB together",
		},
		{
			"a multi-node row with many concurrencies", 1,
			func(r *submission.Draft) {
				const worker = "{num-worker: 1, tp: 8, ep: 1, dp-attn: false}"
				entry := "{prefill: " + worker + ", decode: " + worker + ", conc-list: [" + concs(50_001) + "]}"
				r.Masters[0].Content = strings.Replace(config("c", fixed(entry)), "multinode: false", "multinode: true", 1)
			},
			"more than 50000 points",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			req := draft(config("c", agentic(plain(concs(tc.points)))), request.Options{})
			tc.change(&req)
			_, err := submission.Prepare(req, library)
			testrig.WantError(t, err, tc.want)
		})
	}
}

func TestASweepKeepsOnlyTheFilesThatItUses(t *testing.T) {
	unused := yamlfile.File{Name: "acceptance/unused.yaml", Content: "unused: [1.5]"}
	req := draft(config("c", agentic(plain("1"))), request.Options{})
	req.Recipes = []yamlfile.File{unused}
	var got []string
	for _, file := range prepare(t, req).Recipes {
		got = append(got, file.Name)
	}
	if want := []string{"acceptance/m.yaml", "fragments/parsers.yaml", "m.yaml", "patches/fix.patch"}; !slices.Equal(got, want) {
		t.Errorf("the sweep keeps %v, want %v", got, want)
	}
}

func TestOnlyRecipesThatAreUsedOrSentMustCompile(t *testing.T) {
	broken := yamlfile.File{Name: "broken.yaml", Content: "command: [$(cnc)]"}
	req := draft(config("c", agentic(plain("1"))), request.Options{})
	_, err := submission.Prepare(req, append(slices.Clone(library), broken))
	testrig.Check(t, err)

	req.Recipes = []yamlfile.File{broken}
	_, err = submission.Prepare(req, library)
	testrig.WantError(t, err, "broken.yaml:1:", "unknown name cnc")

	// A mistake in a recipe that a point matches is never taken for the lack of a recipe.
	req.Recipes = []yamlfile.File{{Name: "fragments/parsers.yaml", Content: "env: {A: $(cnc)}"}}
	req.SkipUnsupported = true
	_, err = submission.Prepare(req, library)
	testrig.WantError(t, err, "unknown name cnc")
	if problems := yamlfile.ProblemsOf(err); len(problems) != 1 || problems[0].File != "fragments/parsers.yaml" {
		t.Errorf("the problems are %v, want one in the fragment", problems)
	}
}
