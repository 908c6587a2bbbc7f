// Package staging knows where a host keeps models, datasets and wheels, and
// which of them are whole. An input that is in place, and so needs no download, is staged.
package staging

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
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
	// Etcd is the path of the etcd that launches are given, if the host has one.
	Etcd string `json:"etcd,omitempty"`
}

// WheelsDir keeps the Python packages that were fetched ahead of time.
func (s Site) WheelsDir() string { return filepath.Join(s.ModelsDir, ".wheels") }

// HubDir is the Hub's own cache, for what is downloaded by id.
func (s Site) HubDir() string { return filepath.Join(s.ModelsDir, ".hub") }

// receiptsDir notes the inputs that have no directory of their own to show for them.
func (s Site) receiptsDir() string { return filepath.Join(s.ModelsDir, ".staged") }

// Model returns where a model is, or else where to download it to.
func (s Site) Model(id string) string {
	if filepath.IsAbs(id) {
		return id
	}
	var copies []string
	for _, dir := range s.StagedDirs {
		copies = append(copies, filepath.Join(dir, filepath.Base(id)))
		cached := filepath.Join(dir, hubRepoPrefix+strings.ReplaceAll(id, "/", "--"))
		if snapshot := hubSnapshot(cached); snapshot != "" {
			copies = append(copies, snapshot)
		}
	}
	own := filepath.Join(s.ModelsDir, filepath.Base(id))
	copies = append(copies, own)

	for _, wanted := range []state{whole, weightless} {
		for _, path := range copies {
			if modelState(path) == wanted {
				return path
			}
		}
	}
	return own
}

// Models names the models that are staged.
func (s Site) Models() []string {
	var names []string
	for _, dir := range slices.Concat(s.StagedDirs, []string{s.ModelsDir}) {
		for _, name := range repoNames(dir) {
			path := filepath.Join(dir, name)
			if strings.HasPrefix(name, hubRepoPrefix) {
				path = hubSnapshot(path)
				name = name[strings.LastIndex(name, "--")+len("--"):]
			}
			if HasModel(path) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Inputs lists what is staged besides models and images.
func (s Site) Inputs() []job.Input {
	var inputs []job.Input
	for _, name := range repoNames(s.DatasetsDir) {
		if HasDataset(filepath.Join(s.DatasetsDir, name)) {
			inputs = append(inputs, job.RepoInput("dataset", name))
		}
	}
	for _, name := range visibleNames(s.receiptsDir()) {
		input, err := rundir.ReadJSON[job.Input](filepath.Join(s.receiptsDir(), name))
		if err == nil {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

// repoNames lists a directory of models or datasets, without the downloads in progress and their locks.
func repoNames(dir string) []string {
	return slices.DeleteFunc(visibleNames(dir), func(name string) bool {
		return strings.HasSuffix(name, partialSuffix) || strings.HasSuffix(name, lockSuffix)
	})
}

// visibleNames lists the entries that do not start with a dot. An unreadable directory has none.
func visibleNames(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// LastStaged returns when something was last downloaded or copied in, without looking at what.
func (s Site) LastStaged() time.Time {
	var latest time.Time
	for _, dir := range slices.Concat(s.StagedDirs, []string{s.ModelsDir, s.DatasetsDir, s.receiptsDir()}) {
		info, err := os.Stat(dir)
		if err == nil && info.ModTime().After(latest) {
			latest = info.ModTime()
		}
	}
	return latest
}

// Record notes that an input without a directory of its own has been staged.
func (s Site) Record(input job.Input) error {
	if err := os.MkdirAll(s.receiptsDir(), 0o755); err != nil {
		return fmt.Errorf("noting that the %s is staged: %w", input, err)
	}
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(input)))
	return rundir.WriteJSON(filepath.Join(s.receiptsDir(), name), input)
}

// Env returns the variables that send pip to the staged wheels and, with
// downloads off, keep pip and hf off the network.
func (s Site) Env() []string {
	var env []string
	if len(visibleNames(s.WheelsDir())) > 0 {
		env = append(env, "PIP_FIND_LINKS="+strings.TrimSpace(s.WheelsDir()+" "+os.Getenv("PIP_FIND_LINKS")))
	}
	if s.NoDownloads {
		env = append(env, "PIP_NO_INDEX=1", "HF_HUB_OFFLINE=1")
	}
	return env
}

// Space returns the size and the free bytes of the file system that has, or
// would have, a path. Zeros are unknown.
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
