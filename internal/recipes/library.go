package recipes

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A Library is a set of recipes with the files that they refer to:
//
//	NAME.yaml             a recipe
//	fragments/NAME.yaml   settings that recipes share
//	acceptance/*.yaml     golden acceptance lengths
//	patches/FILE          engine patches
type Library struct {
	files     map[string]yamlfile.File
	recipes   []*Recipe
	fragments map[string]*fragment
	curves    map[string][]float64
}

// ReadDir returns the library files of a directory.
func ReadDir(dir fs.FS) ([]yamlfile.File, error) {
	if _, err := fs.ReadDir(dir, "."); err != nil {
		return nil, err
	}
	var files []yamlfile.File
	for _, pattern := range []string{"*.yaml", "fragments/*.yaml", "acceptance/*.yaml", "patches/*"} {
		names, _ := fs.Glob(dir, pattern) // the patterns are well formed
		for _, name := range names {
			if strings.HasPrefix(path.Base(name), ".") {
				continue
			}
			data, err := fs.ReadFile(dir, name)
			if err != nil {
				return nil, err
			}
			files = append(files, yamlfile.File{Name: name, Content: string(data)})
		}
	}
	return files, nil
}

// Load checks and compiles a library. A file replaces an earlier one of the
// same name. Its error is a yamlfile.Problems.
func Load(files []yamlfile.File) (*Library, error) {
	l := &Library{files: map[string]yamlfile.File{}, fragments: map[string]*fragment{}, curves: map[string][]float64{}}
	for _, f := range files {
		l.files[f.Name] = f
	}
	var problems yamlfile.Problems
	for _, f := range l.Files() {
		problems.Merge(l.add(f))
	}
	if problems == nil {
		for _, r := range l.recipes {
			r.link(&problems)
			r.compile(&problems)
		}
	}
	return l, problems.Err()
}

// Files returns the library's files by name.
func (l *Library) Files() []yamlfile.File {
	return slices.SortedFunc(maps.Values(l.files), func(a, b yamlfile.File) int { return strings.Compare(a.Name, b.Name) })
}

func (l *Library) add(f yamlfile.File) (problems yamlfile.Problems) {
	dir, name := path.Split(strings.TrimSuffix(f.Name, ".yaml"))
	switch dir {
	case "":
		r := &Recipe{Name: name, library: l, sources: []yamlfile.File{f}}
		r.file, problems = yamlfile.Decode[recipeFile](f)
		l.recipes = append(l.recipes, r)
	case "fragments/":
		l.fragments[name] = new(fragment)
		*l.fragments[name], problems = yamlfile.Decode[fragment](f)
	case "acceptance/":
		problems = l.addCurves(f)
	case "patches/":
	default:
		problems.Addf(yamlfile.Pos{File: f.Name}, "a recipe file is named NAME.yaml, or is under fragments/, acceptance/ or patches/")
	}
	return problems
}

func (r *Recipe) link(problems *yamlfile.Problems) {
	for _, use := range r.file.Use {
		name := use.literal.String()
		part, ok := r.library.fragments[name]
		if !ok {
			problems.Addf(use.pos, "there is no fragments/%s.yaml%s", name, yamlfile.Suggest(name, slices.Sorted(maps.Keys(r.library.fragments))))
			continue
		}
		r.parts, r.sources = append(r.parts, part), append(r.sources, r.library.files["fragments/"+name+".yaml"])
	}
	r.parts = append(r.parts, &r.file.fragment)
}

// Named returns a recipe by name.
func (l *Library) Named(name string) (*Recipe, error) {
	var names []string
	for _, r := range l.recipes {
		if r.Name == name {
			return r, nil
		}
		names = append(names, r.Name)
	}
	return nil, fmt.Errorf("there is no recipe %q%s", name, yamlfile.Suggest(name, names))
}

// Arm identifies a point apart from its concurrency, at the present content of
// the recipe and its files. Any edit gives a new arm, so that a verdict on the
// old one does not stick to it.
func (r *Recipe) Arm(p job.Point, patches map[string]string, tweaks Tweaks) string {
	p.Conc, p.RunEval = 0, false
	h := sha256.New()
	_ = json.NewEncoder(h).Encode([]any{p, r.sources, r.curves, patches, tweaks}) // plain data into a hash
	return hex.EncodeToString(h.Sum(nil)[:6])
}
