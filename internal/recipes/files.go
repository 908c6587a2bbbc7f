package recipes

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// The directories of a library that hold no recipes. Any other directory is a model's.
const (
	fragmentsDir  = "fragments/"
	acceptanceDir = "acceptance/"
	patchesDir    = "patches/"
)

// isRecipe reports whether a file of a library is a recipe, going by its name.
func isRecipe(name string) bool {
	dir, _ := path.Split(name)
	supporting := slices.Contains([]string{fragmentsDir, acceptanceDir, patchesDir}, dir)
	return !supporting && strings.Count(name, "/") <= 1
}

// identity is the name by which a file replaces another, and under which it is hashed.
// A recipe's directory is no part of it, so that its arms survive a move.
func identity(name string) string {
	if isRecipe(name) {
		return path.Base(name)
	}
	return name
}

// recipeKey matches a top-level key that only a recipe has.
var recipeKey = regexp.MustCompile(`(?m)^[\x{feff}{"']*(match|engine|command)["']?[ \t]*:`)

// ReadDir returns the library files of a directory.
func ReadDir(dir fs.FS) ([]yamlfile.File, error) {
	if _, err := fs.ReadDir(dir, "."); err != nil {
		return nil, err // globbing would hide it
	}
	var files []yamlfile.File
	for _, pattern := range []string{"*.yaml", "*.yml", "*/*.yaml", "*/*.yml", patchesDir + "*"} {
		names, _ := fs.Glob(dir, pattern) // the patterns are well formed
		for _, name := range names {
			hidden := strings.HasPrefix(name, ".") || strings.Contains(name, "/.")
			read := slices.ContainsFunc(files, func(f yamlfile.File) bool { return f.Name == name })
			if hidden || read {
				continue
			}
			data, err := fs.ReadFile(dir, name)
			if err != nil {
				return nil, err
			}
			file := yamlfile.New(name, data)
			belongs, err := belongsToLibrary(file)
			if err != nil {
				return nil, err
			}
			if belongs {
				files = append(files, file)
			}
		}
	}
	return files, checkUnique(files).Err()
}

// belongsToLibrary tells a library's files from other YAML that is kept beside them, such as master files.
func belongsToLibrary(file yamlfile.File) (bool, error) {
	switch {
	case strings.HasPrefix(file.Name, patchesDir):
		return true, nil
	case path.Ext(file.Name) == ".yml":
		// To pass over it in silence would run the built-in file that it was meant to replace.
		if !isRecipe(file.Name) || recipeKey.MatchString(file.Content) {
			return false, fmt.Errorf("%s: a recipe file's name must end in .yaml; rename it", file.Name)
		}
		return false, nil
	case isRecipe(file.Name) && strings.Contains(file.Name, "/"):
		return recipeKey.MatchString(file.Content), nil
	}
	return true, nil
}

// checkUnique refuses two recipes of one name in different directories, as neither could be said to win.
func checkUnique(files []yamlfile.File) yamlfile.Problems {
	var problems yamlfile.Problems
	names := map[string]string{}
	for _, file := range files {
		first, seen := names[identity(file.Name)]
		if seen && first != file.Name {
			problems.Addf(yamlfile.Pos{File: file.Name}, "%s has the same name; a recipe's name must be unique", first)
		}
		names[identity(file.Name)] = file.Name
	}
	return problems
}
