package recipes

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

type speculation struct {
	yamlfile.Source
	Method string `yaml:"method"`
	// Draft is a Hugging Face id. With StageDraft it is downloaded beside the
	// model; otherwise the engine fetches it.
	Draft      string `yaml:"draft"`
	StageDraft bool   `yaml:"stage-draft"`
	Tokens     *value `yaml:"tokens"`
	Curve      string `yaml:"curve"`
	// Verify is the rejection sampling method for runs with real acceptance.
	Verify string              `yaml:"verify"`
	Extra  yamlfile.Map[value] `yaml:"extra"`
}

func (s *speculation) override(o *speculation) {
	s.Pos = cmp.Or(s.Pos, o.Pos)
	s.Method, s.Curve, s.Verify = cmp.Or(o.Method, s.Method), cmp.Or(o.Curve, s.Curve), cmp.Or(o.Verify, s.Verify)
	s.Draft, s.StageDraft = cmp.Or(o.Draft, s.Draft), s.StageDraft || o.StageDraft
	s.Tokens, s.Extra = cmp.Or(o.Tokens, s.Tokens), slices.Concat(s.Extra, o.Extra)
}

func (c *compiler) speculation(s *speculation) {
	c.value(s.Tokens)
	c.fields(s.Extra)
	if c.file.Engine == "" {
		c.problems.Addf(s.Pos, "speculation needs engine: vllm")
	}
	if _, ok := c.library.curves[s.Curve]; s.Has("curve") && !ok {
		c.problems.Addf(s.At("curve"), "no file under acceptance/ has the curve %q%s", s.Curve, yamlfile.Suggest(s.Curve, slices.Sorted(maps.Keys(c.library.curves))))
	}
	for _, e := range s.Extra {
		switch e.Key {
		case "method", "model", "num_speculative_tokens", "rejection_sample_method", "synthetic_acceptance_length", "synthetic_acceptance_rates":
			c.problems.Addf(e.Pos, "%s is not an extra: it follows from method, draft, tokens, curve and verify", e.Key)
		}
	}
}

// addCurves reads golden acceptance lengths: a list per curve, for 1, 2, ... draft tokens.
func (l *Library) addCurves(f yamlfile.File) yamlfile.Problems {
	curves, problems := yamlfile.Decode[yamlfile.Map[[]float64]](f)
	if problems != nil {
		return problems
	}
	for _, c := range curves {
		if _, ok := l.curves[c.Key]; ok {
			problems.Addf(c.Pos, "the curve %q is defined twice", c.Key)
		}
		for i, length := range c.Value {
			if length < 1 || length > float64(i+2) {
				problems.Addf(c.Pos, "with %d draft tokens the acceptance length is between 1 and %d, not %v", i+1, i+2, length)
			}
		}
		l.curves[c.Key] = c.Value
	}
	return problems
}

func (g *rendering) speculate() {
	s := g.speculation
	if !g.point.Speculates() {
		return
	}
	if s.Method == "" || s.Tokens == nil {
		g.failf(cmp.Or(s.Pos, g.recipe.file.Pos), "the point has spec-decoding: %s, but the recipe has no speculation method and tokens", g.point.SpecDecoding)
		return
	}
	tokens := g.count(s.Tokens)
	if tokens == 0 {
		g.out.Point.SpecDecoding = "none"
		return
	}
	var config object
	config.set("method", toDatum(s.Method))
	if s.Draft != "" {
		config.set("model", toDatum(g.draft(s)))
	}
	config.set("num_speculative_tokens", toDatum(tokens))
	g.merge(&config, s.Extra)
	// Replayed prompts are synthetic, so real acceptance on them would mean
	// nothing; an eval's accuracy under synthetic acceptance would mean nothing.
	switch curve := g.recipe.library.curves[s.Curve]; {
	case g.point.EvalOnly || g.point.Scenario != job.Agentic:
		if s.Verify != "" {
			config.set("rejection_sample_method", toDatum(s.Verify))
		}
	case tokens > len(curve):
		g.failf(s.Tokens.pos, "a replay needs the golden acceptance length for %d draft tokens, which curve %q does not have", tokens, s.Curve)
	default:
		config.set("rejection_sample_method", toDatum("synthetic"))
		config.set("synthetic_acceptance_length", toDatum(curve[tokens-1]))
	}
	g.flags.set("--speculative-config", config.datum())
}

func (g *rendering) draft(s speculation) string {
	if !s.StageDraft {
		return s.Draft
	}
	dir := plan.ModelsDir + "/" + path.Base(s.Draft)
	g.download(s.Draft, "model", dir)
	return dir
}
