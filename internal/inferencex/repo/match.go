package repo

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A Match picks out the points that an entry of a built-in table is for. An empty one picks them all.
type Match struct {
	Runner       Globs `yaml:"runner"`
	GPU          Globs `yaml:"gpu"`
	Framework    Globs `yaml:"framework"`
	ModelPrefix  Globs `yaml:"model-prefix"`
	Precision    Globs `yaml:"precision"`
	Scenario     Globs `yaml:"scenario"`
	SpecDecoding Globs `yaml:"spec-decoding"`
	Offload      Globs `yaml:"offload"`
	// Model matches the last part of the model's id.
	Model Globs `yaml:"model"`
	// Settings matches any one of the workers' additional settings.
	Settings Globs `yaml:"settings"`
	Eval     *bool `yaml:"eval"`
}

// Matches reports whether a point meets every condition.
func (m *Match) Matches(p job.Point) bool {
	return m.Runner.Match(p.Runner) &&
		m.GPU.Match(p.GPUType()) &&
		m.Framework.Match(p.Framework) &&
		m.ModelPrefix.Match(p.ModelPrefix) &&
		m.Precision.Match(p.Precision) &&
		m.Scenario.Match(string(p.Scenario)) &&
		m.SpecDecoding.Match(p.SpecDecoding) &&
		m.Offload.Match(p.Offload()) &&
		m.Model.Match(path.Base(p.Model)) &&
		(m.Settings == nil || slices.ContainsFunc(Settings(p), m.Settings.Match)) &&
		(m.Eval == nil || *m.Eval == p.EvalOnly)
}

// Settings returns the additional settings of both sides of a point.
func Settings(p job.Point) []string { return slices.Concat(p.Prefill.Settings, p.Decode.Settings) }

// Globs is one pattern of path.Match, or a list of them.
type Globs []string

// DecodeYAML implements yamlfile.Unmarshaler.
func (g *Globs) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	if n.Kind == yaml.ScalarNode {
		*g = Globs{n.Value}
		return
	}
	d.Value(n, (*[]string)(g))
}

// Match reports whether any pattern matches a text. With no patterns, every text matches.
func (g Globs) Match(text string) bool {
	return g == nil || slices.ContainsFunc(g, func(pattern string) bool {
		matched, err := path.Match(pattern, text)
		return err == nil && matched
	})
}

// DefaultCorpus returns the traces that InferenceX replays for a model. Models whose context is a
// million tokens get them whole, and the others get them without the requests above 256,000 tokens.
func DefaultCorpus(p job.Point) string {
	const whole = "semianalysisai/cc-traces-weka-062126"
	for _, prefix := range []string{"dsv4", "glm5.2", "minimaxm3", "kimik3"} {
		if strings.HasPrefix(p.ModelPrefix, prefix) {
			return whole
		}
	}
	return whole + "-256k"
}
