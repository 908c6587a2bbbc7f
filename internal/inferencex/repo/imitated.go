package repo

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gpusweep/configs"
	"gpusweep/internal/launch"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// InferenceX's shell scripts are not run for a multi-node row. The readers were written from them,
// so a later edit to one has no effect here. That edit may be the point of a pull request, and must not pass in silence.

// portedScripts has the start of each script's SHA-256, by its path.
var portedScripts = sync.OnceValue(func() yamlfile.Map[string] {
	return yamlfile.MustDecode[yamlfile.Map[string]](yamlfile.File{Name: "ported.yaml", Content: configs.PortedScripts})
})

// changedScript returns a script of InferenceX if it is there, and is not as it was ported.
func (r *Reader) changedScript(path string) (*request.RepoFile, error) {
	files, err := r.Read(request.Location{Repo: request.InferenceX, Path: path})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	if len(files) != 1 {
		return nil, nil
	}
	ported, known := portedScripts().Get(path)
	if known && strings.HasPrefix(fmt.Sprintf("%x", sha256.Sum256(files[0].Content)), ported) {
		return nil, nil
	}
	return &files[0], nil
}

// CheckScripts notes which of the scripts that shape a launch's servers or its load have changed.
func (r *Reader) CheckScripts(spec *launch.Spec, paths ...string) error {
	for _, path := range paths {
		changed, err := r.changedScript(path)
		if err != nil {
			return err
		}
		if changed != nil {
			r.Used = r.Used.With(*changed) // so that the sweep's own copies give the same answer
			spec.ChangedScripts = append(spec.ChangedScripts, path)
		}
	}
	return nil
}

// CheckLauncher checks the launcher of a cluster. One launcher serves every model of its cluster, and changes
// almost daily. So it counts as a changed script only if the submitter's own change edits it.
func (r *Reader) CheckLauncher(spec *launch.Spec, name string) error {
	path := "runners/launch_" + name + ".sh"
	if slices.Contains(r.Edited, path) {
		return r.CheckScripts(spec, path)
	}
	changed, err := r.changedScript(path)
	if changed != nil {
		spec.Warnings.Addf(yamlfile.Pos{File: path}, "launcher-changed: this launcher is not run, and gpusweep follows "+
			"an earlier version of it; see whether orchestrator plan shows what you mean to launch")
	}
	return err
}
