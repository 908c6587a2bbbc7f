package runner

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
)

const (
	// partialSuffix marks a download in progress, which never counts as staged.
	partialSuffix = ".partial"
	// originFile names the repository that a directory was downloaded from.
	originFile = ".gpusweep-repo"
)

// A Site says where a host keeps things.
type Site struct {
	ModelsDir   string `json:"models_dir"`
	DatasetsDir string `json:"datasets_dir"`
	// StagedDirs are searched for models before ModelsDir, and never written.
	StagedDirs []string `json:"staged_dirs,omitempty"`
	// InferenceXDir is a checkout whose scripts the script recipe runs.
	InferenceXDir string `json:"inferencex_dir,omitempty"`
	NoDownloads   bool   `json:"no_downloads,omitempty"`
}

func (s Site) wheelsDir() string { return filepath.Join(s.ModelsDir, ".wheels") }

// HubDir is the Hub's own cache, for what is downloaded by id.
func (s Site) HubDir() string { return filepath.Join(s.ModelsDir, ".hub") }

// model returns where a model is, or else where to download it to.
func (s Site) model(id string) string {
	if filepath.IsAbs(id) {
		return id
	}
	for _, dir := range s.StagedDirs {
		if path := filepath.Join(dir, filepath.Base(id)); isStaged(path) {
			return path
		}
		if path := hubSnapshot(filepath.Join(dir, "models--"+strings.ReplaceAll(id, "/", "--"))); path != "" {
			return path
		}
	}
	return filepath.Join(s.ModelsDir, filepath.Base(id))
}

// hubSnapshot returns the files of a repository in a Hub cache, or "".
func hubSnapshot(repo string) string {
	commit, err := os.ReadFile(filepath.Join(repo, "refs", "main"))
	if path := filepath.Join(repo, "snapshots", string(bytes.TrimSpace(commit))); err == nil && isStaged(path) && !unfinished(filepath.Join(repo, "blobs")) {
		return path
	}
	return ""
}

// isStaged reports whether a model or corpus is in place at path, whoever put it there.
func isStaged(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return err == nil
	}
	entries, _ := os.ReadDir(path) // unreadable is not staged
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name()[0] != '.' }) && !unfinished(filepath.Join(path, ".cache"))
}

// unfinished reports whether hf has left part of a file under dir.
func unfinished(dir string) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		found = found || strings.HasSuffix(path, ".incomplete")
		return nil
	})
	return found
}

// checkOrigin stops one organisation's weights passing for another's of the same name.
func checkOrigin(dir, repo string) error {
	if origin, err := os.ReadFile(filepath.Join(dir, originFile)); err == nil && string(origin) != repo && filepath.Dir(repo) != "." && !filepath.IsAbs(repo) {
		return fmt.Errorf("%s holds %s, not %s; move it aside", dir, origin, repo)
	}
	return nil
}

// Models names the models that are in place.
func (s Site) Models() (names []string) {
	for _, dir := range slices.Concat(s.StagedDirs, []string{s.ModelsDir}) {
		names = append(names, stagedIn(dir)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func stagedIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // none, if unreadable
	for _, e := range entries {
		name, path := e.Name(), filepath.Join(dir, e.Name())
		if ext := filepath.Ext(name); ext == partialSuffix || ext == ".lock" || name[0] == '.' {
			continue
		}
		if parts := strings.Split(name, "--"); parts[0] == "models" && len(parts) > 1 {
			name, path = parts[len(parts)-1], hubSnapshot(path)
		}
		if isStaged(path) {
			names = append(names, name)
		}
	}
	return names
}

// Inputs lists what is in place besides models and images.
func (s Site) Inputs() (inputs []job.Input) {
	for _, name := range stagedIn(s.DatasetsDir) {
		inputs = append(inputs, job.RepoInput("dataset", name))
	}
	entries, _ := os.ReadDir(s.receiptsDir()) // none, if unreadable
	for _, e := range entries {
		if input, err := rundir.ReadJSON[job.Input](filepath.Join(s.receiptsDir(), e.Name())); err == nil {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

// Stocked returns when something was last downloaded or copied in, without looking at what.
func (s Site) Stocked() (latest time.Time) {
	for _, dir := range slices.Concat(s.StagedDirs, []string{s.ModelsDir, s.DatasetsDir, s.receiptsDir()}) {
		if info, err := os.Stat(dir); err == nil && info.ModTime().After(latest) {
			latest = info.ModTime()
		}
	}
	return latest
}

// receiptsDir notes the inputs that have no directory of their own to show for them.
func (s Site) receiptsDir() string { return filepath.Join(s.ModelsDir, ".staged") }

func (s Site) receipt(input job.Input) error {
	if err := os.MkdirAll(s.receiptsDir(), 0o755); err != nil {
		return err
	}
	return rundir.WriteJSON(filepath.Join(s.receiptsDir(), fmt.Sprintf("%x", sha256.Sum256([]byte(input)))), input)
}

// env sends pip to the staged wheels and, with downloads off, keeps it and hf off the network.
func (s Site) env() (env []string) {
	if isStaged(s.wheelsDir()) {
		env = append(env, "PIP_FIND_LINKS="+strings.TrimSpace(s.wheelsDir()+" "+os.Getenv("PIP_FIND_LINKS")))
	}
	if s.NoDownloads {
		env = append(env, "PIP_NO_INDEX=1", "HF_HUB_OFFLINE=1")
	}
	return env
}

// Space returns the size and the free bytes of the file system that has, or would have, a path. Zeros are unknown.
func Space(path string) (total, free int64) {
	var stat unix.Statfs_t
	for unix.Statfs(path, &stat) != nil {
		if path == filepath.Dir(path) {
			return 0, 0
		}
		path = filepath.Dir(path)
	}
	return int64(stat.Blocks * uint64(stat.Bsize)), int64(stat.Bavail * uint64(stat.Bsize))
}
