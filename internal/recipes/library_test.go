package recipes_test

import (
	"testing"
	"testing/fstest"

	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func readDir(files map[string]string) ([]yamlfile.File, error) {
	dir := fstest.MapFS{}
	for name, content := range files {
		dir[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return recipes.ReadDir(dir)
}

func fileNames(files []yamlfile.File) []string {
	var names []string
	for _, file := range files {
		names = append(names, file.Name)
	}
	return names
}

func TestReadDirFindsRecipesInADirectoryPerModel(t *testing.T) {
	files, err := readDir(map[string]string{
		"a.yaml":             "engine: vllm",
		"kimi/b.yaml":        "# A comment.\nengine: vllm",
		"kimi/._b.yaml":      "engine: vllm",
		"sweeps/master.yaml": "config:\n  image: x",
		"compose.yml":        "services:\n  x:\n    command: y",
		".old/a.yaml":        "engine: vllm",
		"patches/p.yaml":     "",
		"fragments/f.yaml":   "env: {}",
	})
	testrig.Check(t, err)
	same(t, "files", []string{"a.yaml", "fragments/f.yaml", "kimi/b.yaml", "patches/p.yaml"}, fileNames(files))

	_, err = readDir(map[string]string{"kimi/a.yaml": "engine: vllm", "qwen/a.yaml": "engine: vllm"})
	testrig.WantError(t, err, "qwen/a.yaml: kimi/a.yaml has the same name")
	_, err = readDir(map[string]string{"a.yml": "engine: vllm"})
	testrig.WantError(t, err, "a.yml", "must end in .yaml")
}

func TestAMovedRecipeKeepsItsArmAndStillReplaces(t *testing.T) {
	moved := recipe("")
	moved.Name = "model/r.yaml"
	arm := func(files ...yamlfile.File) string {
		r, err := load(t, files...).Choose(point())
		testrig.Check(t, err)
		return r.Arm(point(), nil, request.Tweaks{})
	}
	same(t, "the arm after a move", arm(recipe("")), arm(recipe("env: {A: 1}"), moved))

	moved.Content += "flags: {--a: $(cnc)}"
	_, err := recipes.Load([]yamlfile.File{moved})
	testrig.WantError(t, err, "model/r.yaml:3:")
}

func TestRecipesAreCompiledOnFirstUse(t *testing.T) {
	broken := yamlfile.File{Name: "broken.yaml", Content: "command: [$(cnc)]"}
	library, err := recipes.Open([]yamlfile.File{recipe(""), broken})
	testrig.Check(t, err)
	_, err = library.Choose(point())
	testrig.Check(t, err)
	testrig.Check(t, library.Check([]yamlfile.File{recipe("")}))

	_, err = library.Named("broken")
	testrig.WantError(t, err, "unknown name cnc")
	testrig.WantError(t, library.Check([]yamlfile.File{broken}), "unknown name cnc")
}

func TestFilesOfARecipeAreEnoughToRenderIt(t *testing.T) {
	library := load(t,
		yamlfile.File{Name: "patches/kimik3-mi355x.patch", Content: "x"},
		yamlfile.File{Name: "patches/other.patch", Content: "x"},
		yamlfile.File{Name: "acceptance/other.yaml", Content: "other: [1.5]"},
	)
	files := library.FilesOf([]string{"kimik3-mi355x-dspark"})
	same(t, "files", []string{
		"acceptance/golden.yaml",
		"fragments/gsm8k.yaml", "fragments/kimik3-mi355x.yaml", "fragments/old-mec-firmware.yaml", "fragments/rocm.yaml",
		"kimik3-mi355x-dspark-cb810.yaml", // it is for the same points, with another image
		"kimik3-mi355x-dspark.yaml",
		"patches/kimik3-mi355x.patch",
	}, fileNames(files))

	for _, name := range builtInNames(t) {
		alone, err := recipes.Load(library.FilesOf([]string{name}))
		testrig.Check(t, err)
		want, err := library.Named(name)
		testrig.Check(t, err)
		got, err := alone.Named(name)
		testrig.Check(t, err)
		same(t, name+"'s arm", want.Arm(point(), nil, request.Tweaks{}), got.Arm(point(), nil, request.Tweaks{}))
	}
}
