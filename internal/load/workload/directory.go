package workload

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var dataExtensions = []string{".json", ".jsonl", ".csv"}

// openDirectory opens a dataset's largest file of a known format. The others are usually its metadata or samples.
func openDirectory(dir string) (*Reader, error) {
	type file struct {
		path string
		size int64
	}
	var files []file
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || !slices.Contains(dataExtensions, filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))) {
			return nil
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() { // the Hub's cache has links
			files = append(files, file{path, info.Size()})
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(b.size, a.size) })

	var firstErr error
	for _, f := range files {
		r, err := Open(f.path)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		if r.Format == AgentX {
			r.Path = filepath.Dir(f.path) // a corpus has a file for each trace
		}
		return r, nil
	}
	return nil, cmp.Or(firstErr,
		fmt.Errorf("%s has no .json, .jsonl or .csv file, and Parquet is not read; %s", dir, knownFormats))
}
