package staging_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/agent/staging"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

const (
	index = `model.safetensors.index.json={"weight_map": {"a": "model-1-of-2.safetensors", "b": ` +
		`"model-2-of-2.safetensors"}}`
	shard1 = "model-1-of-2.safetensors"
	shard2 = "model-2-of-2.safetensors"
)

// write makes files, each given as NAME or NAME=CONTENT.
func write(t *testing.T, dir string, files ...string) {
	t.Helper()
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		path := filepath.Join(dir, name)
		testrig.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testrig.Check(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

// writeSnapshot puts org/m in a Hub cache, and returns the directory of its files.
func writeSnapshot(t *testing.T, cache string, files ...string) string {
	t.Helper()
	write(t, cache, "models--org--m/refs/main=abc\n")
	snapshot := filepath.Join(cache, "models--org--m/snapshots/abc")
	write(t, snapshot, files...)
	return snapshot
}

func TestWhatCountsAsAModel(t *testing.T) {
	for name, tc := range map[string]struct {
		files []string
		// Whether the files count as a plain directory, and as a snapshot in a Hub cache.
		plain, cached bool
	}{
		"one file of weights":      {[]string{"config.json", "model.safetensors"}, true, true},
		"every shard":              {[]string{"config.json", index, shard1, shard2}, true, true},
		"a missing shard":          {[]string{"config.json", index, shard1}, false, false},
		"an index and no shard":    {[]string{"config.json", index}, false, false},
		"a shard before its index": {[]string{"config.json", "model-00001-of-00002.safetensors"}, false, false},
		"a series from 0":          {[]string{"m-00000-of-00002.gguf", "m-00001-of-00002.gguf"}, true, true},
		"one format of two": {
			[]string{
				index, shard1, shard2, `pytorch_model.bin.index.json={"weight_map": {"a": "pytorch_model-1.bin"}}`,
			}, true, true,
		},
		"another format than the index's": {[]string{index, "consolidated.safetensors"}, true, true},
		"a directory for a quantization":  {[]string{"README.md", "Q4/m.gguf"}, true, true},
		"only a config":                   {[]string{"config.json", "training_args.bin"}, true, false},
		"only a config, from hf":          {[]string{"config.json", ".cache/huggingface/.gitignore"}, false, false},
		"no weights, but all there is": {
			[]string{"config.json", ".cache/huggingface/x", ".gpusweep-repo=org/m"}, true, true,
		},
		"an old temporary file": {
			[]string{"model.safetensors", ".cache/huggingface/download/x.incomplete", "../../blobs/x.incomplete"}, true,
			true,
		},
		"our own download in progress": {[]string{"model.safetensors", ".cache/gpusweep.incomplete"}, false, false},
		"only hidden files":            {[]string{".cache/x"}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			plain := staging.Site{ModelsDir: filepath.Join(t.TempDir(), "models")}
			write(t, filepath.Join(plain.ModelsDir, "m"), tc.files...)
			if got := slices.Contains(plain.Models(), "m"); got != tc.plain {
				t.Errorf("as a directory, staged is %v", got)
			}
			cached := staging.Site{StagedDirs: []string{t.TempDir()}, ModelsDir: t.TempDir()}
			snapshot := writeSnapshot(t, cached.StagedDirs[0], tc.files...)
			if got := slices.Contains(cached.Models(), "m"); got != tc.cached {
				t.Errorf("as a snapshot, staged is %v", got)
			}
			if got := cached.Model("org/m"); (got == snapshot) != tc.cached {
				t.Errorf("the model is at %s", got)
			}
		})
	}
}

func TestALinkToAMissingBlobIsNoShard(t *testing.T) {
	snapshot := writeSnapshot(t, t.TempDir(), index, shard1)
	testrig.Check(t, os.Symlink("../../blobs/2", filepath.Join(snapshot, shard2)))
	if staging.HasModel(snapshot) {
		t.Error("staged without the blob")
	}
	write(t, snapshot, "../../blobs/2")
	if !staging.HasModel(snapshot) {
		t.Error("not staged with the blob")
	}
}

func TestTheFirstWholeCopyIsUsed(t *testing.T) {
	dir := t.TempDir()
	site := staging.Site{StagedDirs: []string{dir + "/local", dir + "/shared"}, ModelsDir: dir + "/models"}
	writeSnapshot(t, dir+"/local", "config.json")
	writeSnapshot(t, dir+"/shared", "config.json", "model.safetensors")
	write(t, dir, "local/twice/model.safetensors", "models/twice/model.safetensors", "local/dummy/config.json",
		"local/bare/config.json", "models/bare/model.safetensors",
		"models/tiny.gguf", "models/half.partial/model.safetensors", "models/half.lock")
	for id, want := range map[string]string{
		"org/m":     dir + "/shared/models--org--m/snapshots/abc",
		"other/m":   dir + "/models/m",
		"org/twice": dir + "/local/twice",
		"org/bare":  dir + "/models/bare",
		"org/dummy": dir + "/local/dummy",
		"/a/path":   "/a/path",
	} {
		if got := site.Model(id); got != want {
			t.Errorf("%s is at %s, want %s", id, got, want)
		}
	}
	if got := fmt.Sprint(site.Models()); got != "[bare dummy m tiny.gguf twice]" {
		t.Errorf("the models are %s", got)
	}
}

func TestInputs(t *testing.T) {
	site := staging.Site{ModelsDir: t.TempDir(), DatasetsDir: t.TempDir()}
	write(t, site.DatasetsDir, "whole/traces.jsonl", "cut/README.md", "cut/.cache/huggingface/download/x.incomplete")
	testrig.Check(t, site.Record(job.CachedInput("model", "org/draft")))
	if got := fmt.Sprint(site.Inputs()); got != "[dataset whole cached model org/draft]" {
		t.Errorf("the inputs are %s", got)
	}
}

func TestADownloadCountsOnlyOnceItHasEnded(t *testing.T) {
	const orphan = ".cache/huggingface/download/a.etag.0123abcd.incomplete"
	const resumable = ".cache/huggingface/download/b.etag.incomplete"
	for name, begunByHand := range map[string][]string{"a new download": nil, "one begun by hand": {index}} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "m")
			write(t, dir, begunByHand...)
			err := staging.Fill(dir, "org/m", func(into string) error {
				write(t, into, shard1, shard2, orphan, resumable)
				return errors.New("killed")
			})
			testrig.WantError(t, err, "killed")
			if staging.HasModel(dir) {
				t.Error("staged after a failure")
			}
			testrig.Check(t, staging.Fill(dir, "org/m", func(into string) error {
				if _, err := os.Stat(filepath.Join(into, orphan)); err == nil {
					t.Error("a temporary file that hf will never use still takes space")
				}
				_, err := os.Stat(filepath.Join(into, resumable))
				return err
			}))
			if !staging.HasModel(dir) {
				t.Error("not staged after success")
			}
			testrig.Check(t, staging.CheckOrigin(dir, "org/m"))
			testrig.WantError(t, staging.CheckOrigin(dir, "other/m"), "holds org/m, not other/m")
		})
	}
}
