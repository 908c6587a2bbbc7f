package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Pos is a place in a file. Lines and columns count from 1; 0 is unknown.
type Pos struct {
	File   string `json:"file,omitempty" doc:"The name of the file"`
	Line   int    `json:"line,omitempty" doc:"The line, counted from 1; 0 if it is unknown"`
	Column int    `json:"column,omitempty" doc:"The column, counted from 1; 0 if it is unknown"`
}

// CommandLine names a file that was made of a command's flags, and so has no lines that its user could look up.
const CommandLine = "the command line"

func (p Pos) String() string {
	switch {
	case p.Line == 0 || p.File == CommandLine:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Errorf returns a problem located at p.
func (p Pos) Errorf(format string, args ...any) error {
	return Problems{{p, shorten(fmt.Sprintf(format, args...))}}
}

// A Problem is one thing wrong with a user's file.
type Problem struct {
	Pos
	Message string `json:"message" doc:"What is wrong"`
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

// These keep the report on a thoroughly wrong file readable.
const (
	maxProblems     = 100
	maxMessageBytes = 4000
)

// Full reports whether further problems would be dropped, so that looking for them is wasted work.
func (ps Problems) Full() bool { return len(ps) >= maxProblems }

// Addf records a problem, unless the same one is already there.
func (ps *Problems) Addf(pos Pos, format string, args ...any) {
	if !ps.Full() {
		ps.add(Problem{pos, shorten(fmt.Sprintf(format, args...))})
	}
}

// Merge records the problems of other.
func (ps *Problems) Merge(other Problems) {
	for _, p := range other {
		ps.add(p)
	}
}

func (ps *Problems) add(p Problem) {
	if !ps.Full() && !slices.Contains(*ps, p) {
		*ps = append(*ps, p)
	}
}

// shorten drops the middle of a message that quotes a long text, since its end says what to do.
func shorten(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	const half = maxMessageBytes / 2
	return strings.ToValidUTF8(message[:half]+"..."+message[len(message)-half:], "")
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

// A comparison costs the product of two lengths, so these bound the time of one suggestion.
const (
	maxSuggestedBytes = 256
	maxCandidates     = 2000
)

// closest returns the candidate that takes the fewest edits to reach, or "" if that is over a third of the word.
func closest(word string, candidates []string) string {
	if word == "" || len(word) > maxSuggestedBytes {
		return ""
	}
	best := ""
	length := utf8.RuneCountInString(word)
	tooFar := min(length/3+2, length)
	for _, candidate := range candidates[:min(len(candidates), maxCandidates)] {
		if len(candidate) > maxSuggestedBytes {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if strings.HasPrefix(candidate, word) {
			distance = min(distance, 2) // a name that is cut short is a small slip
		}
		if distance < tooFar {
			best = candidate
			tooFar = distance
		}
	}
	return best
}

// ProblemsOf returns the problems that an error holds, or the error as one.
func ProblemsOf(err error) Problems {
	if err == nil {
		return nil
	}
	if problems, ok := errors.AsType[Problems](err); ok {
		return problems
	}
	return Problems{{Message: err.Error()}}
}

// Invalid is the error for a mistake in a request that lies in no file, such as an option out of range.
type Invalid string

// Invalidf formats an Invalid.
func Invalidf(format string, args ...any) error {
	return Invalid(shorten(fmt.Sprintf(format, args...)))
}

func (e Invalid) Error() string { return string(e) }

// Unwrap lets the mistake be reported together with those that have a place.
func (e Invalid) Unwrap() error { return Problems{{Message: string(e)}} }

// Notef records a problem that lies in no file.
func (ps *Problems) Notef(format string, args ...any) { ps.Addf(Pos{}, format, args...) }
