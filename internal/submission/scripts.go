package submission

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/tree"
)

// A Script is what a stored sweep knows about one script of its tree. It is
// enough to plan a job with, so the tree need not be read again.
type Script struct {
	Path           string    `json:"path" doc:"The script's path in the checkout"`
	Fingerprint    tree.Hash `json:"fingerprint" doc:"Identifies the script and the files that it reads"`
	NeedsContainer bool      `json:"needs_container,omitempty" doc:"The script writes to /workspace"`
	Configs        []string  `json:"configs,omitempty" doc:"The configs that run it in place of a recipe"`
}

// scriptOf returns the script of a point, or nil if the tree has none.
func (o Options) scriptOf(point job.Point) *Script {
	if len(o.Scripts) == 0 {
		return nil
	}
	for _, path := range recipes.ScriptCandidates(point) {
		if script := o.Scripts[path]; script != nil {
			return script
		}
	}
	return nil
}

// For returns the options for one point of a config. They name the script recipe if that is the point's route.
func (o Options) For(config string, point job.Point) Options {
	if script := o.scriptOf(point); script != nil && slices.Contains(script.Configs, config) {
		o.Recipe = recipes.ScriptRecipe
	}
	return o
}

// useTree makes a script's plan run it from the sweep's tree, and not from the agent's own checkout.
func (o Options) useTree(rendered *recipes.Rendered) error {
	script := o.scriptOf(rendered.Point)
	if script == nil {
		return missingScript(rendered.Point)
	}
	run := rendered.Workload.Script
	if script.NeedsContainer && run.MountPoint() != plan.DefaultMount {
		return fmt.Errorf("%s writes to %s, but with this image the checkout is at %s",
			script.Path, plan.DefaultMount, run.MountPoint())
	}
	run.Candidates = []string{script.Path}
	rendered.Tree = o.Tree
	rendered.ScriptPath = script.Path
	rendered.Needs.Container = script.NeedsContainer
	return nil
}

func missingScript(point job.Point) error {
	return fmt.Errorf("the checkout has no script at %s", strings.Join(recipes.ScriptCandidates(point), " or "))
}

// armFiles returns the hashes that a plan's arm depends on, besides its recipe's own files.
func (o Options) armFiles(rendered *recipes.Rendered) map[string]string {
	if rendered.ScriptPath == "" {
		return rendered.Patches
	}
	files := map[string]string{rendered.ScriptPath: string(o.Scripts[rendered.ScriptPath].Fingerprint)}
	maps.Copy(files, rendered.Patches)
	return files
}

// A scriptFinder reads the scripts of a checkout, each only once.
type scriptFinder struct {
	checkout *tree.Tree
	reader   *tree.Reader
	scripts  map[string]*Script
	// reads has the paths that each script reads, and versions what identifies each of those.
	reads    map[string][]string
	versions map[string]string
}

func newScriptFinder(checkout *tree.Tree) *scriptFinder {
	return &scriptFinder{
		checkout: checkout,
		reader:   tree.NewReader(checkout),
		scripts:  map[string]*Script{},
		reads:    map[string][]string{},
		versions: map[string]string{},
	}
}

// find returns the script of a point, or nil if the checkout has none.
func (f *scriptFinder) find(point job.Point) (*Script, error) {
	for _, path := range recipes.ScriptCandidates(point) {
		if script := f.scripts[path]; script != nil {
			return script, nil
		}
		if stat, err := fs.Stat(f.checkout, path); err == nil && !stat.IsDir() {
			return f.read(path)
		}
	}
	return nil, nil
}

func (f *scriptFinder) read(path string) (*Script, error) {
	text, err := f.checkout.ReadFile(path)
	if err != nil {
		return nil, err
	}
	reads, err := f.reader.Reads(path)
	if err != nil {
		return nil, err
	}
	f.reads[path] = reads
	f.scripts[path] = &Script{
		Path:           path,
		Fingerprint:    f.checkout.Fingerprint(reads),
		NeedsContainer: plan.NeedsDefaultMount(string(text)),
	}
	return f.scripts[path], nil
}

// changedSince returns the files that a script reads, and that are new or have changed since a port.
func (f *scriptFinder) changedSince(port recipes.Port, script *Script) (changed []string, err error) {
	if port.Script != script.Path {
		return []string{script.Path}, nil
	}
	for _, path := range f.reads[script.Path] {
		version, known := f.versions[path]
		if !known {
			version, err = f.checkout.Version(path)
			if err != nil {
				return nil, err
			}
			f.versions[path] = version
		}
		recorded := port.Versions[path]
		if recorded == "" || !strings.HasPrefix(version, recorded) || strings.HasSuffix(version, tree.Dirty) {
			changed = append(changed, path)
		}
	}
	return changed, nil
}
