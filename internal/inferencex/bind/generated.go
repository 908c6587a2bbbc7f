package bind

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// GeneratedDir is where a request's copies have the recipes that infx generate has bound. No checkout has it.
// Those of one srt-recipe are in one file, by their points, so that the concurrencies of an arm have the same sources.
const GeneratedDir = "@bound/"

// ReadGenerated reads a directory that infx generate wrote. It returns the rows of its manifest, and the copies
// that make a binder take their recipes as they are.
func ReadGenerated(dir string) (*yamlfile.File, request.Copies, error) {
	file, err := yamlfile.Read(filepath.Join(dir, "manifest.json"))
	if err != nil {
		return nil, nil, err
	}
	var manifest struct {
		Recipes []struct {
			File   string          `json:"file"`
			Matrix json.RawMessage `json:"matrix"`
		} `json:"recipes"`
	}
	pos := yamlfile.Pos{File: file.Name}
	if err := json.Unmarshal([]byte(file.Content), &manifest); err != nil {
		return nil, nil, pos.Errorf("expected the manifest that infx generate writes: %v", err)
	}
	if len(manifest.Recipes) == 0 {
		return nil, nil, pos.Errorf("it lists no recipes")
	}

	var rows []json.RawMessage
	groups := map[string]map[string]yamlfile.File{}
	for i, entry := range manifest.Recipes {
		row, err := inferencex.ParseRow(entry.Matrix)
		switch {
		case err != nil:
			return nil, nil, pos.Errorf("recipe %d: %v", i+1, err)
		case row == nil || row.SrtRecipe == "" || !filepath.IsLocal(entry.File):
			return nil, nil, pos.Errorf(
				"recipe %d needs a file in this directory, and a matrix row with an srt-recipe", i+1)
		}
		recipe, err := yamlfile.Read(filepath.Join(dir, entry.File))
		if err != nil {
			return nil, nil, err
		}
		recipe.Name = entry.File
		if groups[row.SrtRecipe] == nil {
			groups[row.SrtRecipe] = map[string]yamlfile.File{}
		}
		group, key := groups[row.SrtRecipe], generatedKey(row.AsPoint())
		if other, taken := group[key]; taken && other.Content != recipe.Content {
			return nil, nil, pos.Errorf("%s and %s are both for %s; generate and submit them apart",
				other.Name, entry.File, key)
		}
		group[key] = recipe
		rows = append(rows, entry.Matrix)
	}

	var copies request.Copies
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		content, _ := json.Marshal(groups[name]) // plain data
		at := request.Location{Repo: request.InferenceX, Path: GeneratedDir + name}
		copies = append(copies, request.RepoFile{Location: at, Content: content})
	}
	content, _ := json.Marshal(rows) // each has been read as JSON
	return new(yamlfile.New(file.Name, content)), copies, nil
}

// generatedKey tells a point from the others of its srt-recipe. Labelling a launch leaves it as it is.
func generatedKey(p job.Point) string {
	key := fmt.Sprintf("%s on %s, %s", p.Model, p.Runner, p.Shape())
	if p.Multinode() {
		key = fmt.Sprintf("%s on %s, %d/%d", p.Model, p.Runner, p.ISL, p.OSL)
		for _, workers := range p.Roles() {
			key += fmt.Sprintf(", %d %s of %d GPUs", workers.Count, workers.Role, workers.GPUsEach())
		}
	}
	if p.Speculates() {
		key += ", speculating"
	}
	if !p.Multinode() || p.Scenario == job.Agentic {
		key += fmt.Sprint(", at concurrency ", p.Conc)
	}
	return key
}

// takeGenerated takes the point's recipe from those that InferenceX has bound itself.
func (b *binding) takeGenerated(generated *source) error {
	key := generatedKey(b.point)
	entry := at(generated.tree, key)
	if entry == nil || b.point.EvalOnly || b.point.RunEval {
		return fmt.Errorf("--bound runs only the loads that were generated, and has no recipe for %s", key)
	}
	b.Name = textAt(entry, "name")
	tree, problems := yamlfile.File{Name: b.Name, Content: textAt(entry, "content")}.Tree()
	if problems != nil {
		return problems.Err()
	}
	b.tree = tree
	if roleNames(tree) == nil {
		return b.errorf(nil, "expected a bound recipe, which has roles")
	}
	b.bindModel()                                  // --image may have changed the point's
	remove(at(tree, "benchmark"), "concurrencies") // the row has them
	return nil
}
