package submission

import (
	"fmt"
	"os"

	"gpusweep/configs"
	"gpusweep/internal/recipes"
	"gpusweep/internal/yamlfile"
)

// Library returns the built-in recipe files, followed by those of dir if it is not empty.
func Library(dir string) ([]yamlfile.File, error) {
	files, err := recipes.ReadDir(configs.Recipes())
	if err != nil || dir == "" {
		return files, err
	}
	own, err := recipes.ReadDir(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("reading recipes from %s: %w", dir, err)
	}
	return append(files, own...), nil
}

// CheckLibrary compiles every recipe of a library, to find all of its mistakes at once.
func CheckLibrary(files []yamlfile.File) error {
	_, err := recipes.Load(files)
	return err
}
