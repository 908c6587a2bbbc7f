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

const pull = "https://github.com/org/repo/pull/"

func entry(description, link string) string {
	return fmt.Sprintf("- config-keys:\n    - dem*\n  description:\n    - %s\n  pr-link: %s\n", description, link)
}

var (
	first, second = entry("first", pull+"1"), entry("second", pull+"2")
	history       = first + "\n" + second
)

func added(head string) ([]inferencex.Change, error) {
	return inferencex.Added(request.Changelog{
		Head: yamlfile.File{Name: "log.yaml", Content: head}, Base: yamlfile.File{Name: "base.yaml", Content: history}, PullRequest: pull + "3",
	})
}

func TestGateAccepts(t *testing.T) {
	for head, want := range map[string]int{
		history: 0,
		strings.Replace(history, "pull/1", "pull/11", 1):                   0,
		history + "\n" + entry("a", "XXX") + "\n" + entry("b", pull+"XXX"): 2,
		history + "\n" + entry("second", pull+"3"):                         1,
	} {
		if changes, err := added(head); err != nil || len(changes) != want {
			t.Errorf("%d new entries (%v), want %d, in:\n%s", len(changes), err, want, head)
		}
	}
}

func TestGateRefuses(t *testing.T) {
	third := entry("third", "XXX")
	for head, want := range map[string]string{
		first + "\n" + third + "\n" + second: "log.yaml:10:1: changelog: this is inserted in the middle",
		first + "\n" + third:                 "history is overwritten",
		first:                                "history is overwritten",
		strings.Replace(history, "pull/1", "pull/11", 1) + "\n" + third: "history is overwritten",
		history + "\n" + entry("second", "XXX"):                         "log.yaml:13:1: changelog: this is a duplicate of the entry at line 7",
		history + "\n" + entry("third", "PLACEHOLDER"):                  `log.yaml:17:1: changelog: "PLACEHOLDER" is not this pull request's link`,
		history + "\n" + entry("third", pull+"9"):                       "not this pull request's link",
		history + third:                                          "one empty line",
		history + "\n" + third + "\n":                            "exactly one newline",
		history + "  all-evals: true\n":                          "extends an old entry",
		history + "\n" + third + "  evals_only: true\n":          `did you mean "evals-only"?`,
		history + "\n" + strings.ReplaceAll(third, "\n", "\r\n"): "no CR",
	} {
		_, err := added(head)
		testrig.WantError(t, err, want)
	}
}

func TestPullRequestRunsWhereverItsEntriesStand(t *testing.T) {
	third := entry("third", "XXX")
	for head, want := range map[string]struct{ warning, refusal string }{
		history + "\n" + third:                                {},
		first + "\n" + third + "\n" + second:                  {warning: "inserted in the middle"},
		third + first + second:                                {warning: "merge gate would refuse"},
		history + third:                                       {warning: "one empty line"},
		history + "  \n" + third + "  \n":                     {warning: "one empty line"},
		first + "\n" + third:                                  {refusal: "history is overwritten"},
		first + "\n" + entry("third", "PLACEHOLDER") + second: {refusal: "not this pull request's link"},
		first + "\n" + third + "  colour: red\n" + second:     {refusal: "colour"},
	} {
		changes, warnings, err := inferencex.AddedAnywhere(request.Changelog{
			Head: yamlfile.File{Name: "log.yaml", Content: head}, Base: yamlfile.File{Name: "base.yaml", Content: history},
		})
		if want.refusal != "" {
			testrig.WantError(t, err, want.refusal)
			continue
		}
		if err != nil || len(changes) != 1 || changes[0].Description[0] != "third" || (warnings == nil) != (want.warning == "") {
			t.Fatalf("got %v with the warnings %v (%v) from:\n%s", changes, warnings, err, head)
		}
		testrig.WantText(t, fmt.Sprint(warnings.Err()), want.warning)
	}
}

func TestAppendOnly(t *testing.T) {
	changes, err := added(history + "\n" + entry("more", "XXX") + "  append-only: true\n")
	testrig.Check(t, err)
	load := func(text string) *inferencex.Catalog {
		catalog, err := inferencex.Load([]yamlfile.File{{Name: "m.yaml", Content: text}}, yamlfile.File{Name: "r.yaml", Content: runners})
		testrig.Check(t, err)
		return catalog
	}
	other, wider := edit("demo:", "other:", "org/Model", "org/Other"), edit("[2]", "[2, 6]")
	base := load(master + other)
	rows, err := load(wider+other).ExpandChanges(changes, request.Selection{}, base)
	if err != nil || len(rows) != 1 || rows[0].Conc != 6 {
		t.Errorf("rows %v (%v), want only the new point", rows, err)
	}
	for text, want := range map[string]string{
		master + other:             "no new point",
		edit("[2]", "[6]") + other: "was changed or removed",
		wider + strings.Replace(other, "[2]", "[2, 6]", 1): "no new entry selects",
		wider + other + edit("demo:", "demo2:"):            "had no agentic-coding points",
	} {
		_, err := load(text).ExpandChanges(changes, request.Selection{}, base)
		testrig.WantError(t, err, want)
	}
	twoImages := edit("demo:", "other:", "vllm:1", "vllm:2")
	_, err = load(wider+twoImages).ExpandChanges(changes, request.Selection{}, load(master+twoImages))
	testrig.WantError(t, err, "must join a curve")
	_, err = load(wider).ExpandChanges(changes, request.Selection{}, nil)
	testrig.WantError(t, err, "needs the master files before the change")
}
