package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

func TestOnlyWholeModelsAreStaged(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{
		"scratch/first/config.json", "models/first/config.json", "models/own/config.json", "models/tiny.gguf",
		"models/half.partial/config.json", "models/theirs/config.json", "models/theirs/.cache/huggingface/download/x.incomplete", "models/begun/.cache/x",
		"hub/models--org--cached/refs/main", "hub/models--org--cached/snapshots/abc/config.json",
		"hub/models--org--broken/refs/main", "hub/models--org--broken/snapshots/abc/config.json", "hub/models--org--broken/blobs/x.incomplete",
	} {
		path := filepath.Join(dir, name)
		testrig.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("abc"), 0o644)))
	}
	site := Site{ModelsDir: dir + "/models", StagedDirs: []string{dir + "/scratch", dir + "/hub"}}
	if got := fmt.Sprint(site.Models()); got != "[cached first own tiny.gguf]" {
		t.Errorf("the models are %s", got)
	}
	for id, want := range map[string]string{"org/first": "/scratch/first", "org/cached": "/hub/models--org--cached/snapshots/abc", "other/cached": "/models/cached"} {
		if got := site.model(id); got != dir+want {
			t.Errorf("%s is at %s", id, got)
		}
	}

	r := run{site: site, bound: map[string]string{}, plan: plan.Plan{Downloads: []plan.Download{{Repo: "org/first", Dir: plan.ModelsDir + "/first"}}}}
	got, err := r.expand(t.Context(), `{"draft":"${MODELS_DIR}/first","other":"${MODELS_DIR}/first-2"}`)
	if want := fmt.Sprintf(`{"draft":"%s/scratch/first","other":"%[1]s/models/first-2"}`, dir); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}
