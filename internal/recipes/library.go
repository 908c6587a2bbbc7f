package recipes

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// A Library is a set of recipes with the files that they refer to. It is safe for concurrent use.
//
//	NAME.yaml             a recipe
//	MODEL/NAME.yaml       a recipe, in a directory that is no part of its name
//	fragments/NAME.yaml   settings that recipes share
//	acceptance/*.yaml     golden acceptance lengths
//	patches/FILE          engine patches
type Library struct {
	files     map[string]yamlfile.File // by identity
	recipes   []*Recipe
	fragments map[string]*fragment
	curves    map[string]curve
	patches   map[string]func() patch // hashed on first use

	mu       sync.Mutex
	mistakes yamlfile.Problems // of the recipes that have been compiled
}

// Open reads a library, and leaves each recipe to be compiled when it is first used.
// A file replaces an earlier one of the same name. Its error is a yamlfile.Problems.
func Open(files []yamlfile.File) (*Library, error) {
	l := &Library{
		files:     map[string]yamlfile.File{},
		fragments: map[string]*fragment{},
		curves:    map[string]curve{},
		patches:   map[string]func() patch{},
	}
	for _, file := range files {
		l.files[identity(file.Name)] = file
	}
	var problems yamlfile.Problems
	var reader yamlfile.Reader
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		problems.Merge(l.add(&reader, l.files[name]))
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return l, nil
}

// Load opens a library and compiles every recipe, to find all of its mistakes at once.
func Load(files []yamlfile.File) (*Library, error) {
	l, err := Open(files)
	if err != nil {
		return nil, err
	}
	var problems yamlfile.Problems
	for _, r := range l.recipes {
		problems.Merge(r.compiled())
	}
	return l, problems.Err()
}

// Check compiles the recipes among some of the library's files, such as those that a
// submitter has added. Its error is a yamlfile.Problems.
func (l *Library) Check(files []yamlfile.File) error {
	problems := checkUnique(files)
	for _, r := range l.recipes {
		if slices.ContainsFunc(files, func(f yamlfile.File) bool { return f.Name == r.source.Name }) {
			problems.Merge(r.compiled())
		}
	}
	return problems.Err()
}

// Mistakes returns what is wrong with the recipes that have been used so far, as a yamlfile.Problems.
// It tells a recipe that does not compile from one that does not exist.
func (l *Library) Mistakes() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.mistakes).Err()
}

func (l *Library) noteMistakes(problems yamlfile.Problems) yamlfile.Problems {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mistakes.Merge(problems)
	return problems
}

func (l *Library) add(reader *yamlfile.Reader, file yamlfile.File) yamlfile.Problems {
	dir, base := path.Split(file.Name)
	name := strings.TrimSuffix(base, ".yaml")
	switch {
	case isRecipe(file.Name):
		r := &Recipe{Name: name, source: file, library: l}
		r.compiled = sync.OnceValue(func() yamlfile.Problems { return l.noteMistakes(r.compile()) })
		l.recipes = append(l.recipes, r)
		return reader.Decode(file, &r.file)
	case dir == fragmentsDir:
		l.fragments[name] = new(fragment)
		return reader.Decode(file, l.fragments[name])
	case dir == acceptanceDir:
		return l.addCurves(reader, file)
	case dir == patchesDir:
		l.patches[base] = sync.OnceValue(func() patch { return newPatch(file.Content) })
		return nil
	}
	return yamlfile.Problems{{
		Pos:     yamlfile.Pos{File: file.Name},
		Message: "a recipe file is named NAME.yaml or MODEL/NAME.yaml, or is under fragments/, acceptance/ or patches/",
	}}
}

// Named returns a recipe by name.
func (l *Library) Named(name string) (*Recipe, error) {
	for _, r := range l.recipes {
		if r.Name == name {
			return r.ready()
		}
	}
	var names []string
	for _, r := range l.recipes {
		names = append(names, r.Name)
	}
	return nil, fmt.Errorf("there is no recipe %q%s", name, yamlfile.Suggest(name, names))
}

// ready returns the recipe compiled, or its mistakes.
func (r *Recipe) ready() (*Recipe, error) {
	if problems := r.compiled(); problems != nil {
		return nil, slices.Clone(problems).Err() // Err sorts, and others may be reading the original
	}
	return r, nil
}

// FilesOf returns the files that some recipes need, by name. It adds the recipes that match the
// same points with another image, so that the files still choose rightly if a job's image is changed.
func (l *Library) FilesOf(names []string) []yamlfile.File {
	var used []*Recipe
	for _, r := range l.recipes {
		if slices.Contains(names, r.Name) {
			used = append(used, r)
		}
	}
	needed := map[string]bool{}
	for _, r := range l.recipes {
		wanted := slices.Contains(used, r) || slices.ContainsFunc(used, r.differsInImageFrom)
		if !wanted || r.compiled() != nil {
			continue
		}
		for _, source := range r.sources {
			needed[source.Name] = true
		}
		for _, c := range r.curves {
			needed[c.file] = true
		}
		for _, name := range r.patches {
			needed[patchesDir+name] = true
		}
	}
	var files []yamlfile.File
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if file, ok := l.files[name]; ok { // a patch that no point asks for may be missing
			files = append(files, file)
		}
	}
	return files
}

// Arm identifies a point apart from its concurrency, at the present content of
// the recipe and its files. Any edit gives a new arm, so that a verdict on the
// old one does not stick to it.
// A point without a recipe has its command among the patches.
func (r *Recipe) Arm(p job.Point, patches map[string]string, tweaks request.Tweaks) string {
	r = cmp.Or(r, new(Recipe))
	p.Conc = 0
	p.RunEval = false
	var lengths [][]float64
	for _, c := range r.curves {
		lengths = append(lengths, c.lengths)
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{p, r.sources, lengths, patches, tweaks}) // plain data into a hash
	return hex.EncodeToString(hash.Sum(nil)[:6])
}
