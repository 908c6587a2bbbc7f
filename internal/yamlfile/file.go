// Package yamlfile reads the YAML that people write by hand. It is strict
// about meaning (unknown fields, repeated keys, wrong types), lenient about
// spelling (YAML 1.1 booleans and integers, anchors, merge keys, a BOM), and
// reports every problem at once with its file, line and column.
package yamlfile

import (
	"errors"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxSize is the largest file accepted, in bytes.
	MaxSize = 8 << 20
	// maxNodes and maxDepth bound a document once its aliases are expanded.
	maxNodes = 2_000_000
	maxDepth = 64
)

// A File is a named text. The name appears in error messages.
type File struct {
	Name    string `json:"name" minLength:"1" maxLength:"1024"`
	Content string `json:"content"`
}

// Read loads a file from disk as UTF-8.
func Read(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return File{}, err
	}
	file := File{Name: path, Content: fromUTF16(data)}
	return file, file.checkText().Err()
}

// fromUTF16 decodes what PowerShell's redirection writes, and leaves anything
// else alone.
func fromUTF16(data []byte) string {
	if len(data) < 2 || len(data) > MaxSize || data[0] != 0xff || data[1] != 0xfe {
		return string(data)
	}
	units := make([]uint16, 0, len(data)/2)
	for i := 2; i+1 < len(data); i += 2 {
		units = append(units, uint16(data[i])|uint16(data[i+1])<<8)
	}
	return string(utf16.Decode(units))
}

func (f File) checkText() Problems {
	if len(f.Content) > MaxSize {
		return Problems{{Pos{File: f.Name}, "the file is larger than the limit of 8 MiB"}}
	}
	n := 0
	for line := range strings.Lines(f.Content) {
		n++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return Problems{{Pos{File: f.Name, Line: n}, "this line is not UTF-8 text; save the file as UTF-8"}}
		}
	}
	return nil
}

// parse returns the root of the file's one document.
func (f File) parse() (*yaml.Node, Problems) {
	if problems := f.checkText(); problems != nil {
		return nil, problems
	}
	var root *yaml.Node
	for dec := yaml.NewDecoder(strings.NewReader(f.Content)); ; {
		var doc yaml.Node
		err := dec.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, Problems{{Pos{File: f.Name, Line: 1}, "the file is empty"}}
		case errors.Is(err, io.EOF):
			return root, f.checkExpansion(root)
		case err != nil:
			return nil, Problems{f.syntaxProblem(err)}
		case isNull(doc.Content[0]):
		case root != nil:
			return nil, Problems{{Pos{File: f.Name, Line: doc.Line}, "a second YAML document starts here; keep one document per file"}}
		default:
			root = doc.Content[0]
		}
	}
}

var (
	syntaxError   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func (f File) syntaxProblem(err error) Problem {
	line, cause := 1, err.Error()
	if m := syntaxError.FindStringSubmatch(cause); m != nil {
		n, _ := strconv.Atoi(m[1]) // the parser leaves the number out on line 1
		line, cause = max(n, 1), m[2]
	}
	if m := unknownAnchor.FindStringSubmatch(cause); m != nil {
		before, _, _ := strings.Cut(f.Content, "*"+m[1])
		line = strings.Count(before, "\n") + 1
	}
	if lines := strings.Split(f.Content, "\n"); line <= len(lines) {
		switch text := strings.TrimLeft(lines[line-1], " "); {
		case strings.HasPrefix(text, "\t"):
			cause += "; indent with spaces, not tabs"
		case strings.HasPrefix(text, "```"):
			cause += "; remove the Markdown fence"
		case strings.Contains(strings.Join(lines[max(line-2, 0):line], ""), "\u00a0"):
			cause += "; this line or the one above has a non-breaking space"
		}
	}
	return Problem{Pos{File: f.Name, Line: line}, "not valid YAML: " + cause}
}

// checkExpansion refuses documents whose aliases loop or multiply without end.
func (f File) checkExpansion(root *yaml.Node) Problems {
	budget := maxNodes
	var walk func(n *yaml.Node, depth int) *yaml.Node
	walk = func(n *yaml.Node, depth int) *yaml.Node {
		if budget--; budget < 0 || depth > maxDepth {
			return n
		}
		for _, child := range resolve(n).Content {
			if culprit := walk(child, depth+1); culprit != nil {
				return culprit
			}
		}
		return nil
	}
	var problems Problems
	if n := walk(root, 0); n != nil {
		problems.Addf(Pos{f.Name, n.Line, n.Column}, "with its aliases expanded, the file has more than %d values or %d levels", maxNodes, maxDepth)
	}
	return problems
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return resolve(n).ShortTag() == "!!null" }
