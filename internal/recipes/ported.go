package recipes

import (
	"regexp"

	"gpusweep/internal/yamlfile"
)

// A Port says which of InferenceX's files a recipe was written from.
type Port struct {
	// Script is the path of the script that the recipe takes the place of.
	Script string
	// Versions has the start of the SHA-256 of the script and of each file that it read, by path.
	// For a submodule, it has the start of the commit.
	Versions map[string]string
}

// A portedFile records the ports that were made from one state of InferenceX. It is
// apart from the recipes, so that bringing it up to date gives them no new arms.
type portedFile struct {
	Recipes yamlfile.Map[string] `yaml:"recipes,required"`
	Files   yamlfile.Map[string] `yaml:"files,required"`
}

var hashStart = regexp.MustCompile(`^[0-9a-f]{12,64}$`)

func (l *Library) addPorts(reader *yamlfile.Reader, source yamlfile.File) yamlfile.Problems {
	var file portedFile
	problems := reader.Decode(source, &file)
	versions := map[string]string{}
	for _, field := range file.Files {
		if !hashStart.MatchString(field.Value) {
			problems.Addf(field.Pos, "%s needs at least the first 12 digits of its SHA-256", field.Key)
		}
		versions[field.Key] = field.Value
	}
	for _, field := range file.Recipes {
		if versions[field.Value] == "" {
			problems.Addf(field.Pos, "the script %s has no hash under files", field.Value)
		}
		l.ports[field.Key] = append(l.ports[field.Key], Port{Script: field.Value, Versions: versions})
	}
	return problems
}

// Ports returns what the recipe is recorded to have been ported from. Any one of them is as good as another.
func (r *Recipe) Ports() []Port { return r.library.ports[r.Name] }
