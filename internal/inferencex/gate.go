package inferencex

import (
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

var (
	numberedLink = regexp.MustCompile(`^https://github\.com/[\w.-]+/[\w.-]+/pull/\d+$`)
	pendingLink  = regexp.MustCompile(`^(https://github\.com/[\w.-]+/[\w.-]+/pull/)?XXX$`)
)

// Added returns the new entries, if the change keeps the rules of InferenceX's
// merge gate. A change that only corrects links adds none.
func Added(c request.Changelog) ([]Change, error) {
	g := gate{
		Changelog: c,
		lines:     slices.Collect(strings.Lines(c.Head.Content)),
		baseLines: slices.Collect(strings.Lines(c.Base.Content)),
	}
	g.checkText()
	if g.problems != nil {
		return nil, g.problems.Err()
	}
	if unchanged := g.checkHistory(); !unchanged {
		return nil, g.problems.Err()
	}
	entries := g.decode()
	if g.problems != nil {
		return nil, g.problems.Err()
	}

	firstNew := slices.IndexFunc(entries, func(e Change) bool { return e.Pos.Line > len(g.baseLines) })
	if firstNew < 0 {
		g.checkGap(len(g.lines) + 1)
		return nil, g.problems.Err()
	}
	g.checkGap(entries[firstNew].Pos.Line)
	added := entries[firstNew:]
	g.rule(len(added) <= maxChanges, added[0].Pos.Line, "one change may add at most %d entries", maxChanges)
	if g.problems != nil {
		return nil, g.problems.Err()
	}
	for i := firstNew; i < len(entries); i++ {
		g.checkEntry(&entries[i], entries[:i])
	}
	return added, g.problems.Err()
}

// A gate applies the rules of a changelog.
type gate struct {
	request.Changelog
	checker
	lines     []string
	baseLines []string
}

// rule records a problem on a line of the new file, unless it holds.
func (g *gate) rule(holds bool, line int, format string, args ...any) {
	g.that(holds, yamlfile.Pos{File: g.Head.Name, Line: line, Column: 1}, "changelog: "+format, args...)
}

func (g *gate) checkText() {
	bad := slices.IndexFunc(g.lines, func(line string) bool { return strings.ContainsAny(line, "\r\t\x00") })
	g.rule(bad < 0, bad+1, "a line may hold no CR, tab or NUL; save the file with LF and spaces")
	oneNewline := strings.HasSuffix(g.Head.Content, "\n") && !strings.HasSuffix(g.Head.Content, "\n\n")
	g.rule(oneNewline, len(g.lines), "the file must end with exactly one newline")
}

// checkHistory reports whether the base's lines are all there, unchanged. A corrected link is a change, but no problem.
func (g *gate) checkHistory() (unchanged bool) {
	unchanged = true
	for i, old := range g.baseLines {
		if i < len(g.lines) && strings.TrimSuffix(g.lines[i], "\n") == strings.TrimSuffix(old, "\n") {
			continue
		}
		unchanged = false
		if g.correctsLink(i) {
			continue
		}
		restFollows := strings.HasSuffix(g.Head.Content, strings.Join(g.baseLines[i:], ""))
		if len(g.lines) > len(g.baseLines) && restFollows {
			g.rule(false, i+1, "this is inserted in the middle; move it to the end of the file")
		} else {
			g.rule(false, min(i+1, len(g.lines)),
				"history is overwritten from here; restore it from %s, and only append", g.Base.Name)
		}
		break
	}
	return unchanged
}

// correctsLink reports whether the line at an index gives an old entry a real link, in a change that adds no lines.
func (g *gate) correctsLink(i int) bool {
	const key = "  pr-link:"
	if len(g.lines) != len(g.baseLines) || !strings.HasPrefix(g.baseLines[i], key) {
		return false
	}
	link, isLink := strings.CutPrefix(g.lines[i], key)
	return isLink && numberedLink.MatchString(strings.Trim(link, " \n\"'"))
}

// decode returns every entry. It reports only the problems of new ones, since old ones may no longer be valid.
func (g *gate) decode() []Change {
	entries, problems := yamlfile.Decode[[]Change](g.Head)
	for _, problem := range problems {
		if entries == nil || problem.Line > len(g.baseLines) {
			g.problems = append(g.problems, problem)
		}
	}
	return entries
}

// checkGap checks that the new lines before a line are empty.
func (g *gate) checkGap(before int) {
	for line := len(g.baseLines) + 1; line < before && g.problems == nil; line++ {
		g.rule(strings.TrimSpace(g.lines[line-1]) == "", line, "this line extends an old entry; add a new one")
	}
}

func (g *gate) checkEntry(c *Change, earlier []Change) {
	line := c.Pos.Line
	g.rule(strings.HasPrefix(g.lines[line-1], "- config-keys:"), line,
		`an entry starts with "- config-keys:" in the first column`)
	if len(earlier) > 0 {
		oneEmptyLine := line > 2 && g.lines[line-2] == "\n" && g.lines[line-3] != "\n"
		g.rule(oneEmptyLine, line, "put exactly one empty line before an entry")
	}
	g.checkContent(c, earlier)
}

// checkContent checks what a new entry says, as opposed to how it is laid out.
func (g *gate) checkContent(c *Change, earlier []Change) {
	g.change(c)
	ownLink := numberedLink.MatchString(c.Link) && (g.PullRequest == "" || c.Link == g.PullRequest)
	g.rule(ownLink || pendingLink.MatchString(c.Link), c.At("pr-link").Line,
		"%q is not this pull request's link; write that, or XXX until there is one", c.Link)
	for i := range earlier {
		if c.repeats(&earlier[i]) {
			g.rule(false, c.Pos.Line, "this is a duplicate of the entry at line %d; remove it", earlier[i].Pos.Line)
		}
	}
}

// repeats reports whether an entry says the same as an earlier one. A later pull request
// may rerun a config in the same words, so a real link of its own sets it apart.
func (c *Change) repeats(earlier *Change) bool {
	sameWords := slices.Equal(c.ConfigKeys, earlier.ConfigKeys) &&
		slices.Equal(c.Description, earlier.Description) &&
		slices.Equal(c.Scenarios, earlier.Scenarios) &&
		c.EvalsOnly == earlier.EvalsOnly &&
		c.AllEvals == earlier.AllEvals &&
		c.NoEvals == earlier.NoEvals
	return sameWords && (c.Link == earlier.Link || !numberedLink.MatchString(c.Link))
}
