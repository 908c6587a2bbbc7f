package sweep

import (
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// A Changelog is perf-changelog.yaml after a change and before it.
type Changelog struct {
	Head yamlfile.File `json:"head"`
	Base yamlfile.File `json:"base"`
	// PullRequest, if known, is the link that new entries must carry.
	PullRequest string `json:"pull_request,omitempty" doc:"The link of the pull request that adds the entries"`
}

var (
	numberedLink = regexp.MustCompile(`^https://github\.com/[\w.-]+/[\w.-]+/pull/\d+$`)
	pendingLink  = regexp.MustCompile(`^(https://github\.com/[\w.-]+/[\w.-]+/pull/)?XXX$`)
)

// Added returns the new entries, if the change keeps the rules of InferenceX's
// merge gate. A change that only corrects links adds none.
func (c Changelog) Added() ([]Change, error) {
	g := gate{Changelog: c, lines: slices.Collect(strings.Lines(c.Head.Content))}
	g.text()
	baseLines := slices.Collect(strings.Lines(c.Base.Content))
	if g.problems != nil || !g.history(baseLines) {
		return nil, g.problems.Err()
	}
	// Old entries are history, and may no longer be valid.
	entries, problems := yamlfile.Decode[[]Change](c.Head)
	g.problems.Merge(slices.DeleteFunc(problems, func(p yamlfile.Problem) bool { return entries != nil && p.Line <= len(baseLines) }))
	first := slices.IndexFunc(entries, func(e Change) bool { return e.Pos.Line > len(baseLines) })
	for n := len(baseLines) + 1; n <= len(g.lines) && (first < 0 || n < entries[first].Pos.Line); n++ {
		g.rule(g.problems != nil || strings.TrimSpace(g.lines[n-1]) == "", n, "this line extends an old entry; add a new one")
	}
	if first < 0 || g.problems != nil {
		return nil, g.problems.Err()
	}
	for i := first; i < len(entries); i++ {
		g.entry(&entries[i], entries[:i])
	}
	return entries[first:], g.problems.Err()
}

type gate struct {
	Changelog
	checker
	lines []string
}

func (g *gate) rule(holds bool, line int, format string, args ...any) {
	g.that(holds, yamlfile.Pos{File: g.Head.Name, Line: line, Column: 1}, "changelog: "+format, args...)
}

func (g *gate) text() {
	if i := slices.IndexFunc(g.lines, func(line string) bool { return strings.ContainsAny(line, "\r\t\x00") }); i >= 0 {
		g.rule(false, i+1, "a line may hold no CR, tab or NUL; save the file with LF and spaces")
	}
	g.rule(strings.HasSuffix(g.Head.Content, "\n") && !strings.HasSuffix(g.Head.Content, "\n\n"), len(g.lines), "the file must end with exactly one newline")
}

// history reports whether the base's lines are all there, unchanged.
func (g *gate) history(base []string) (kept bool) {
	kept = true
	for i, old := range base {
		if i < len(g.lines) && strings.TrimSuffix(g.lines[i], "\n") == strings.TrimSuffix(old, "\n") {
			continue
		}
		kept = false
		if len(g.lines) == len(base) && strings.HasPrefix(old, "  pr-link:") {
			if link, ok := strings.CutPrefix(g.lines[i], "  pr-link:"); ok && numberedLink.MatchString(strings.Trim(link, " \n\"'")) {
				continue
			}
		}
		if len(g.lines) > len(base) && strings.HasSuffix(g.Head.Content, strings.Join(base[i:], "")) {
			g.rule(false, i+1, "this is inserted in the middle; move it to the end of the file")
		} else {
			g.rule(false, min(i+1, len(g.lines)), "history is overwritten from here; restore it from %s, and only append", g.Base.Name)
		}
		break
	}
	return kept
}

func (g *gate) entry(c *Change, earlier []Change) {
	g.change(c)
	n := c.Pos.Line
	g.rule(strings.HasPrefix(g.lines[n-1], "- config-keys:"), n, `an entry starts with "- config-keys:" in the first column`)
	g.rule(len(earlier) == 0 || n > 2 && g.lines[n-2] == "\n" && g.lines[n-3] != "\n", n, "put exactly one empty line before an entry")
	ownLink := numberedLink.MatchString(c.Link) && (g.PullRequest == "" || c.Link == g.PullRequest)
	g.rule(ownLink || pendingLink.MatchString(c.Link), c.At("pr-link").Line, "%q is not this pull request's link; write that, or XXX until there is one", c.Link)
	for _, e := range earlier {
		g.rule(!c.repeats(&e), n, "this is a duplicate of the entry at line %d; remove it", e.Pos.Line)
	}
}

// repeats allows for a later pull request that reruns a config in the same words.
func (c *Change) repeats(e *Change) bool {
	return slices.Equal(c.ConfigKeys, e.ConfigKeys) && slices.Equal(c.Description, e.Description) && slices.Equal(c.Scenarios, e.Scenarios) &&
		c.EvalsOnly == e.EvalsOnly && c.AllEvals == e.AllEvals && (c.Link == e.Link || !numberedLink.MatchString(c.Link))
}
