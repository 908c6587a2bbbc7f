package inferencex

import (
	"slices"
	"strings"

	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// AddedAnywhere returns the new entries wherever they stand, and however they are spaced. That is all
// that InferenceX asks of a pull request before it runs its sweep; the rest of the gate applies at the merge.
// What the gate would say of the layout comes back as warnings.
func AddedAnywhere(c request.Changelog) (added []Change, warnings yamlfile.Problems, err error) {
	added, gateErr := Added(c)
	if gateErr == nil {
		return added, nil, nil
	}
	newLines, historyKept := linesOfNewEntries(c)
	if !historyKept || len(newLines) == 0 || len(newLines) > maxChanges {
		return nil, nil, gateErr
	}
	entries, problems := yamlfile.Decode[[]Change](c.Head)
	if entries == nil {
		return nil, nil, problems.Err()
	}

	g := gate{Changelog: c}
	var earlier []Change
	added = nil
	for _, entry := range entries {
		if _, isNew := newLines[entry.Pos.Line]; isNew {
			added = append(added, entry)
		} else {
			earlier = append(earlier, entry)
		}
	}
	for _, problem := range problems {
		if newLines.include(problem.Line) { // old entries may no longer be valid
			g.problems = append(g.problems, problem)
		}
	}
	if g.problems != nil {
		return nil, nil, g.problems.Err()
	}
	for i := range added {
		g.checkContent(&added[i], slices.Concat(earlier, added[:i]))
	}
	if g.problems != nil {
		return nil, nil, g.problems.Err()
	}
	for _, problem := range yamlfile.ProblemsOf(gateErr) {
		warnings.Addf(problem.Pos, "%s. The new entries are run, but InferenceX's merge gate would refuse this", problem.Message)
	}
	return added, warnings, nil
}

// lineRanges maps the first line of each range to its last.
type lineRanges map[int]int

func (ranges lineRanges) include(line int) bool {
	for first, last := range ranges {
		if first <= line && line <= last {
			return true
		}
	}
	return false
}

// linesOfNewEntries returns where the head has entries that the base lacks,
// and whether it still has all the base's entries in their order.
func linesOfNewEntries(c request.Changelog) (found lineRanges, historyKept bool) {
	found = lineRanges{}
	history := splitEntries(c.Base.Content)
	for _, entry := range splitEntries(c.Head.Content) {
		if len(history) > 0 && slices.Equal(entry.words, history[0].words) {
			history = history[1:]
		} else {
			found[entry.first] = entry.last
		}
	}
	return found, len(history) == 0
}

// An entryText is the text of one entry, without regard to its spacing.
type entryText struct {
	first, last int
	words       []string
}

func splitEntries(text string) []entryText {
	var entries []entryText
	number := 0
	for line := range strings.Lines(text) {
		number++
		if strings.HasPrefix(line, "- ") {
			entries = append(entries, entryText{first: number})
		}
		if len(entries) > 0 {
			entry := &entries[len(entries)-1]
			entry.last = number
			entry.words = append(entry.words, strings.Fields(line)...)
		}
	}
	return entries
}
