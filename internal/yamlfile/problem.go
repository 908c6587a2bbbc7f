package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Pos is a place in a file. Lines and columns count from 1; 0 is unknown.
type Pos struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Pos) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Errorf returns a problem located at p.
func (p Pos) Errorf(format string, args ...any) error {
	return Problems{{p, fmt.Sprintf(format, args...)}}
}

// A Problem is one thing wrong with a user's file.
type Problem struct {
	Pos
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.File == "" {
		return p.Message
	}
	return p.Pos.String() + ": " + p.Message
}

// Problems collects everything that is wrong, so that one round of edits can
// fix it all.
type Problems []Problem

// maxProblems keeps the report on a thoroughly wrong file readable.
const maxProblems = 100

// Addf records a problem, unless the same one is already there.
func (ps *Problems) Addf(pos Pos, format string, args ...any) {
	p := Problem{pos, fmt.Sprintf(format, args...)}
	if len(*ps) < maxProblems && !slices.Contains(*ps, p) {
		*ps = append(*ps, p)
	}
}

// Merge records the problems of other.
func (ps *Problems) Merge(other Problems) {
	for _, p := range other {
		ps.Addf(p.Pos, "%s", p.Message)
	}
}

// Err returns the problems in file order, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return ps
}

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Suggest returns `; did you mean "x"?` for the candidate closest to a
// misspelt word, or "" if none is close.
func Suggest(word string, candidates []string) string {
	if best := closest(word, candidates); best != "" {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}

func closest(word string, candidates []string) string {
	if word == "" || len(word) > 256 {
		return ""
	}
	best, limit := "", len(word)/3+2
	for _, c := range candidates {
		d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(c))
		if strings.HasPrefix(c, word) {
			d = min(d, 2)
		}
		if d < limit && d < len(word) {
			best, limit = c, d
		}
	}
	return best
}

// ProblemsOf returns the problems that an error holds, or the error as one.
func ProblemsOf(err error) Problems {
	if problems, ok := errors.AsType[Problems](err); ok || err == nil {
		return problems
	}
	return Problems{{Message: err.Error()}}
}
