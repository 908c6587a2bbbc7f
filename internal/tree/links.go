package tree

import (
	"errors"
	"io/fs"
	"path"
	"strings"
)

// maxLinks is how many links one path may pass through, as on Linux.
const maxLinks = 40

var (
	errOutside  = errors.New("leads outside the tree")
	errLinkLoop = errors.New("leads through too many links")
)

// resolve follows the links in a path as the kernel would. The result need not exist.
func (t *Tree) resolve(name string) (string, error) {
	at := "."
	rest := strings.Split(name, "/")
	links := 0
	for len(rest) > 0 {
		if rest[0] == ".." && at == "." {
			return "", errOutside
		}
		next := path.Join(at, rest[0])
		rest = rest[1:]
		entry := t.entries[next]
		if entry.Kind != KindLink {
			at = next
			continue
		}
		links++
		if links > maxLinks {
			return "", errLinkLoop
		}
		if path.IsAbs(entry.Target) {
			return "", errOutside
		}
		rest = append(strings.Split(entry.Target, "/"), rest...)
	}
	return at, nil
}

// lookup returns the entry that a path leads to, and that entry's own path.
func (t *Tree) lookup(name string) (Entry, string, error) {
	resolved, err := t.resolve(name)
	if err != nil {
		return Entry{}, "", err
	}
	entry, ok := t.entries[resolved]
	if !ok {
		return Entry{}, "", fs.ErrNotExist
	}
	return entry, resolved, nil
}

// checkLinks makes sure that nothing written under the tree's directory can land outside it.
func (t *Tree) checkLinks() error {
	for name, entry := range t.entries {
		if entry.Kind != KindLink {
			continue
		}
		if _, err := t.resolve(name); err != nil {
			return invalidf("the link %.200s %v", name, err)
		}
	}
	return nil
}
