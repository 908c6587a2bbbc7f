package inferencex

import (
	"strings"
	"unicode"

	"gpusweep/internal/yamlfile"
)

// The limits of a request. A text of a config is copied into each of its points, and some reach the database's indexes.
const (
	// MaxRows is the most rows that one request may expand to.
	MaxRows = 50_000
	// MaxNameBytes bounds a config's key and its short texts, and a runner's label or node.
	MaxNameBytes = 255
	// MaxReferenceBytes bounds an image and a model.
	MaxReferenceBytes = 512

	maxConfigs = 10_000
	// maxSettingsBytes bounds a worker's additional-settings together.
	maxSettingsBytes = 16 << 10
	// maxParallelism bounds each of tp, pp and the like, so that their product cannot overflow.
	maxParallelism = 4096
	// maxOptionValues bounds each list of a Selection.
	maxOptionValues = 10_000
	// maxChanges bounds the entries that one change adds to the changelog.
	maxChanges = 1000
)

// CheckText returns a problem unless a text that is copied into points is one line within a limit.
func CheckText(pos yamlfile.Pos, what, text string, maxBytes int) yamlfile.Problems {
	var problems yamlfile.Problems
	switch {
	case len(text) > maxBytes:
		problems.Addf(pos, "%s %.40q... is %d bytes long, and the limit is %d", what, text, len(text), maxBytes)
	case strings.ContainsFunc(text, unicode.IsControl):
		problems.Addf(pos, "%s %q holds a line break or another control character", what, text)
	}
	return problems
}

func (k *checker) name(pos yamlfile.Pos, what, text string) {
	k.problems.Merge(CheckText(pos, what, text, MaxNameBytes))
}

// configTexts checks the texts that every point of a config carries.
func (k *checker) configTexts(c *config) {
	k.problems.Merge(CheckText(c.At("image"), "image", c.Image, MaxReferenceBytes))
	k.problems.Merge(CheckText(c.At("model"), "model", c.Model, MaxReferenceBytes))
	k.name(c.At("model-prefix"), "model-prefix", c.ModelPrefix)
	k.name(c.At("precision"), "precision", c.Precision)
	k.name(c.At("framework"), "framework", c.Framework)
	k.name(c.At("runner"), "runner", c.Runner)
}

func (k *checker) workerTexts(w *Worker) {
	k.name(w.At("hardware"), "hardware", w.Hardware)
	size := 0
	for _, setting := range w.Settings {
		size += len(setting) + 1 // an empty setting takes room too
	}
	k.that(size <= maxSettingsBytes, w.At("additional-settings"),
		"additional-settings are over the limit of %d KiB together", maxSettingsBytes>>10)
}

func tooManyRows(problems *yamlfile.Problems, file string) {
	problems.Addf(yamlfile.Pos{File: file}, "the selection expands to more than %d points; narrow it", MaxRows)
}
