package tree

import (
	"encoding/json"
	"slices"
)

// Fingerprint identifies the content of the whole tree, apart from the files that a function leaves out. It fetches nothing.
func (t *Tree) Fingerprint(leaveOut func(path string) bool) Hash {
	entries := map[string]Entry{}
	for path, entry := range t.entries {
		if entry.Kind != KindDirectory && !leaveOut(path) {
			entries[path] = entry
		}
	}
	data, _ := json.Marshal(entries) // strings and numbers always marshal
	return HashOf(data)
}

// EmptySubmodules lists the submodules that have not been checked out.
func (t *Tree) EmptySubmodules() []string {
	var paths []string
	for path, entry := range t.entries {
		if entry.Commit != "" && len(t.listings[path]) == 0 {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}
