package yamlfile

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These bound what one Reader accepts, once aliases are expanded.
const (
	maxValues    = 2_000_000
	maxTextBytes = 64 << 20
	maxDepth     = 64
)

// A Reader reads files that belong together, such as the master files of one
// request. Its limits are on all of them together. The zero value is ready to use.
type Reader struct {
	values    int
	textBytes int
}

// A Document is a file that is valid YAML within the limits, and has yet to be decoded.
type Document struct {
	file string
	root *yaml.Node
}

// Parse checks a file's syntax and size, which is much quicker than decoding it.
func (r *Reader) Parse(f File) (*Document, Problems) {
	if r.Exhausted() {
		return nil, Problems{{Message: "some files were not read, since the earlier ones are over the limit"}}
	}
	if problems := f.checkText(); problems != nil {
		return nil, problems
	}
	root, problems := f.onlyDocument()
	if problems != nil {
		return nil, problems
	}
	if culprit := r.count(root, 0); culprit != nil {
		problems.Addf(Pos{f.Name, culprit.Line, culprit.Column},
			"with its aliases expanded, and any files before it, the file is over the limit of %d values, %d MiB of text or %d levels",
			maxValues, maxTextBytes>>20, maxDepth)
		return nil, problems
	}
	return &Document{file: f.Name, root: root}, nil
}

// Decode parses a file, and decodes it into what ptr points to.
func (r *Reader) Decode(f File, ptr any) Problems {
	document, problems := r.Parse(f)
	if problems != nil {
		return problems
	}
	return document.Decode(ptr)
}

// Exhausted reports whether the files so far are over the limits.
func (r *Reader) Exhausted() bool { return r.values > maxValues || r.textBytes > maxTextBytes }

// count adds up a node with its aliases expanded. It returns the node at which a limit is passed, or nil.
// An alias that contains itself passes the limit on depth.
func (r *Reader) count(n *yaml.Node, depth int) *yaml.Node {
	target := resolve(n)
	r.values++
	r.textBytes += len(target.Value)
	if r.Exhausted() || depth > maxDepth {
		return n
	}
	for _, child := range target.Content {
		if culprit := r.count(child, depth+1); culprit != nil {
			return culprit
		}
	}
	return nil
}

// onlyDocument returns the root of the file's one document. Empty documents do not count.
func (f File) onlyDocument() (*yaml.Node, Problems) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(f.Content))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, Problems{f.syntaxProblem(err)}
		}
		if isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			pos := Pos{File: f.Name, Line: document.Line}
			return nil, Problems{{pos, "a second YAML document starts here; keep one document per file"}}
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil, Problems{{Pos{File: f.Name, Line: 1}, "the file is empty"}}
	}
	return root, nil
}

var (
	syntaxError   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// syntaxProblem locates an error of the parser, which gives its position only in its text.
func (f File) syntaxProblem(err error) Problem {
	line := 1 // the parser leaves the number out on the first line
	cause := err.Error()
	if match := syntaxError.FindStringSubmatch(cause); match != nil {
		cause = match[2]
		if number, err := strconv.Atoi(match[1]); err == nil {
			line = max(number, 1)
		}
	}
	if match := unknownAnchor.FindStringSubmatch(cause); match != nil {
		before, _, _ := strings.Cut(f.Content, "*"+match[1])
		line = strings.Count(before, "\n") + 1
	}
	return Problem{Pos{File: f.Name, Line: line}, "not valid YAML: " + cause + f.syntaxHint(line)}
}

// syntaxHint names the usual cause of a syntax error on a line, or returns "".
func (f File) syntaxHint(line int) string {
	lines := strings.Split(f.Content, "\n")
	if line > len(lines) {
		return ""
	}
	text := strings.TrimLeft(lines[line-1], " ")
	withLineAbove := strings.Join(lines[max(line-2, 0):line], "")
	switch {
	case strings.HasPrefix(text, "\t"):
		return "; indent with spaces, not tabs"
	case strings.HasPrefix(text, "```"):
		return "; remove the Markdown fence"
	case strings.Contains(withLineAbove, "\u00a0"):
		return "; this line or the one above has a non-breaking space"
	}
	return ""
}

// resolve returns what an alias stands for, and any other node as it is.
func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return resolve(n).ShortTag() == "!!null" }
