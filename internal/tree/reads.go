package tree

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	commentLine = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	// pathWord matches a word that could be a path or a Python module: it has a slash or a dot.
	pathWord = regexp.MustCompile(`(?:\w[\w-]*)?[./][\w./-]*`)
	// pythonImport matches "import a.b" and "from a.b import c, d".
	pythonImport = regexp.MustCompile(`(?m)^[ \t]*(?:import[ \t]+([\w.]+)|from[ \t]+([\w.]+)[ \t]+import[ \t]+([\w, ]*))`)
	// unread matches the documents and tests that lie beside what a script reads.
	unread = regexp.MustCompile(`\.md$|^test_.*\.py$`)
)

// A Reader works out which files of a tree its scripts read. It remembers what
// each file names, as most scripts share one library.
type Reader struct {
	tree  *Tree
	named map[string][]string
}

// NewReader returns a Reader. It is not safe for concurrent use.
func NewReader(t *Tree) *Reader { return &Reader{tree: t, named: map[string][]string{}} }

// Reads returns the paths that a shell script may read, with the script first.
// A submodule counts as one path.
//
// It goes by the text and errs towards too many: every file or directory that
// the script names outside comments, what those name or import in turn, and the
// data files beside the script, whose names it could put together as it runs.
func (r *Reader) Reads(script string) ([]string, error) {
	queue := []string{script}
	for _, entry := range r.tree.listings[path.Dir(script)] {
		if entry.Kind != KindDirectory && path.Ext(entry.Name) != ".sh" && !unread.MatchString(entry.Name) {
			queue = append(queue, path.Join(path.Dir(script), entry.Name))
		}
	}
	seen := map[string]bool{}
	for len(queue) > 0 {
		name := queue[0]
		queue = queue[1:]
		if seen[name] {
			continue
		}
		seen[name] = true
		named, err := r.namedBy(name)
		if err != nil {
			return nil, err
		}
		queue = append(queue, named...)
	}
	delete(seen, script)
	return append([]string{script}, slices.Sorted(maps.Keys(seen))...), nil
}

// namedBy returns the files that one file names.
func (r *Reader) namedBy(name string) ([]string, error) {
	if named, ok := r.named[name]; ok {
		return named, nil
	}
	var named []string
	entry, resolved, err := r.tree.lookup(name)
	extension := path.Ext(name)
	switch {
	case err != nil:
		// A link that leads nowhere names nothing.
	case resolved != name:
		named = r.filesAt(resolved)
	case entry.Kind != KindDirectory && (extension == ".sh" || extension == ".py"):
		content, err := r.tree.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if extension == ".sh" {
			named = r.namedInShell(path.Dir(name), WithoutComments(string(content)))
		} else {
			named = r.importedByPython(path.Dir(name), string(content))
		}
	}
	r.named[name] = named
	return named, nil
}

// WithoutComments removes the lines of a shell script that are only comments.
func WithoutComments(script string) string { return commentLine.ReplaceAllString(script, "") }

func (r *Reader) namedInShell(dir, text string) (named []string) {
	words := pathWord.FindAllString(text, -1)
	slices.Sort(words)
	for _, word := range slices.Compact(words) {
		named = append(named, r.namedByPath(dir, word)...)
		if !strings.Contains(word, "/") {
			named = append(named, r.module(".", word)...) // as in python3 -m a.b
		}
	}
	return named
}

// namedByPath finds a path from the script's directory and from the top. Its
// start is often a variable, so leading parts are dropped until it leads somewhere.
func (r *Reader) namedByPath(dir, word string) (named []string) {
	for rest := word; rest != "" && named == nil; {
		for _, from := range []string{dir, "."} {
			name := path.Join(from, rest)
			above := name == "." || strings.HasPrefix(dir+"/", name+"/")
			// A lone word such as /utils is more often part of a path on the host.
			loneDirectory := from == "." && !strings.Contains(name, "/") && r.tree.entries[name].Kind == KindDirectory
			if !above && !loneDirectory {
				named = append(named, r.filesAt(name)...)
			}
		}
		_, rest, _ = strings.Cut(rest, "/")
	}
	return named
}

func (r *Reader) importedByPython(dir, text string) (named []string) {
	for _, match := range pythonImport.FindAllStringSubmatch(text, -1) {
		module := match[1] + match[2]
		bare := strings.TrimLeft(module, ".")
		roots := []string{dir, "."}
		if dots := len(module) - len(bare); dots > 0 {
			roots = []string{path.Join(dir, strings.Repeat("../", dots-1))}
		}
		for _, root := range roots {
			named = append(named, r.module(root, bare)...)
			for member := range strings.SplitSeq(match[3], ",") {
				named = append(named, r.module(root, bare+"."+strings.TrimSpace(member))...)
			}
		}
	}
	return named
}

// module returns the files that importing a dotted name would run.
func (r *Reader) module(root, dotted string) (named []string) {
	at := root
	for part := range strings.FieldsFuncSeq(dotted, func(c rune) bool { return c == '.' }) {
		at = path.Join(at, part)
		named = append(named, r.filesAt(at+".py")...)
		named = append(named, r.filesAt(at+"/__init__.py")...)
	}
	return named
}

// filesAt returns the file at a path, or the files under a directory.
func (r *Reader) filesAt(name string) (files []string) {
	entry, ok := r.tree.entries[name]
	if !ok {
		// It may lie behind a link to a directory.
		_, resolved, err := r.tree.lookup(name)
		if err != nil {
			return nil
		}
		return r.filesAt(resolved)
	}
	if entry.Kind != KindDirectory || entry.Commit != "" {
		return []string{name}
	}
	for _, child := range r.tree.listings[name] {
		if !unread.MatchString(child.Name) {
			files = append(files, r.filesAt(path.Join(name, child.Name))...)
		}
	}
	return files
}

// Fingerprint identifies the content of some paths. It fetches nothing.
func (t *Tree) Fingerprint(names []string) Hash {
	entries := map[string]Entry{}
	for _, name := range names {
		entries[name] = t.entries[name]
	}
	data, _ := json.Marshal(entries) // strings and numbers always marshal
	return HashOf(data)
}

// Version returns what identifies a path to a person: the SHA-256 of a file, the commit of a submodule, or the
// target of a link that leads to neither.
func (t *Tree) Version(name string) (string, error) {
	entry, _, err := t.lookup(name)
	if err != nil || entry.Kind == KindDirectory {
		return entry.Commit + t.entries[name].Target, nil
	}
	content, err := t.ReadFile(name)
	if err != nil {
		return "", err
	}
	return string(HashOf(content)), nil
}

// EmptySubmodule reports whether a path is a submodule that has not been checked out.
func (t *Tree) EmptySubmodule(name string) bool {
	return t.entries[name].Commit != "" && len(t.listings[name]) == 0
}
