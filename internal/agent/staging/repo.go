package staging

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	// hubRepoPrefix starts the name of a model in a Hub cache, as in models--org--name.
	hubRepoPrefix = "models--"
	// hfStateDir is where hf keeps its notes and temporary files in a directory that it downloads to.
	hfStateDir = ".cache/huggingface"
	// hfTempSuffix ends the name of a file that hf has not finished.
	hfTempSuffix = ".incomplete"
)

// A state says how much of a model is at a path.
type state int

const (
	// absent also covers a model with parts missing.
	absent state = iota
	// weightless is a directory that a person filled, but with no weights in a known format.
	// It may be meant for dummy weights, so it is used if the host has no whole copy.
	weightless
	whole
)

// HasModel reports whether a model is staged at path, whoever put it there.
func HasModel(path string) bool { return modelState(path) != absent }

func modelState(path string) state {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return absent
	case !info.IsDir():
		return whole // a model in one file, such as a GGUF
	case len(visibleNames(path)) == 0, exists(filepath.Join(path, unfinishedFile)):
		return absent
	}
	weights := weightsState(path)
	switch {
	case weights != weightless:
		return weights
	case exists(filepath.Join(path, originFile)):
		return whole // the agent downloaded all that the repository has
	case isSnapshot(path), exists(filepath.Join(path, hfStateDir)):
		return absent // hf leaves this when only a config or a tokenizer is asked for
	}
	return weightless
}

// HasDataset reports whether a dataset is staged at path, whoever put it there.
// Nothing lists a dataset's files, so any unfinished one counts against it.
func HasDataset(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	if !info.IsDir() {
		return true
	}
	return len(visibleNames(path)) > 0 && len(unfinishedFiles(path)) == 0
}

// hubSnapshot returns where a repository in a Hub cache has the files of its main branch, or "".
func hubSnapshot(repo string) string {
	commit, err := os.ReadFile(filepath.Join(repo, "refs", "main"))
	if err != nil {
		return ""
	}
	return filepath.Join(repo, "snapshots", strings.TrimSpace(string(commit)))
}

func isSnapshot(path string) bool {
	snapshots := filepath.Dir(path)
	return filepath.Base(snapshots) == "snapshots" &&
		strings.HasPrefix(filepath.Base(filepath.Dir(snapshots)), hubRepoPrefix)
}

// unfinishedFiles lists hf's temporary files in a directory that it downloads to, and the agent's own marker.
func unfinishedFiles(dir string) []string {
	var paths []string
	_ = filepath.WalkDir(filepath.Join(dir, ".cache"), func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, hfTempSuffix) {
			paths = append(paths, path)
		}
		return nil // what cannot be read is passed over
	})
	return paths
}

// exists follows links, so a link in a Hub cache whose blob is gone does not exist.
func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
