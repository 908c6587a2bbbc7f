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
	// model, and with CacheDraft into the Hub's cache; otherwise the engine fetches it.
	Draft      string `yaml:"draft"`
	StageDraft bool   `yaml:"stage-draft"`
	CacheDraft bool   `yaml:"cache-draft"`
	Tokens     *value `yaml:"tokens"`
	Curve      string `yaml:"curve"`
	// Verify is the rejection sampling method for runs with real acceptance.
	Verify string              `yaml:"verify"`
	Extra  yamlfile.Map[value] `yaml:"extra"`
}

func (s *speculation) override(o *speculation) {
	s.Pos = cmp.Or(s.Pos, o.Pos)
	s.Method, s.Curve, s.Verify = cmp.Or(o.Method, s.Method), cmp.Or(o.Curve, s.Curve), cmp.Or(o.Verify, s.Verify)
	s.Draft, s.StageDraft, s.CacheDraft = cmp.Or(o.Draft, s.Draft), s.StageDraft || o.StageDraft, s.CacheDraft || o.CacheDraft
	s.Tokens, s.Extra = cmp.Or(o.Tokens, s.Tokens), slices.Concat(s.Extra, o.Extra)
}

func (c *compiler) speculation(s *speculation) {
	c.value(s.Tokens)
	c.fields(s.Extra)
	if c.file.Engine != vllm && c.file.Engine != sglang {
		c.problems.Addf(s.Pos, "speculation needs the engine vllm or sglang")
	}
	if curve, ok := c.library.curves[s.Curve]; ok {
		c.curves = append(c.curves, curve)
	} else if s.Has("curve") {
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
	if s.Verify == "synthetic" {
		g.failf(s.Pos, "synthetic-in-eval: verify is for runs with real acceptance")
	}
	if s.Method == "" || s.Tokens == nil {
		g.failf(cmp.Or(s.Pos, g.recipe.file.Pos), "the point has spec-decoding: %s, but the recipe has no speculation method and tokens", g.point.SpecDecoding)
		return
	}
	tokens := g.count(s.Tokens)
	switch {
	case s.StageDraft:
		g.download(s.Draft, "model", g.draft(s).String())
	case s.CacheDraft:
		g.download(s.Draft, "model", "")
	case s.Draft != "" && tokens > 0:
		g.out.EngineDownloads = append(g.out.EngineDownloads, plan.Download{Repo: s.Draft, Type: "model", Timeout: plan.In(downloadTimeout)})
	}
	if tokens == 0 {
		g.out.Point.SpecDecoding = "none"
		g.report(s.Tokens.pos, "label-mismatch", "some points are launched without speculation, and their results say so; split the config to match")
		return
	}
	// Replayed prompts are synthetic, so real acceptance on them would mean
	// nothing; an eval's accuracy under synthetic acceptance would mean nothing.
	var length datum
	switch curve := g.recipe.library.curves[s.Curve]; {
	case g.point.EvalOnly || g.point.Scenario != job.Agentic:
	case g.point.RunEval:
		g.failf(s.Pos, "synthetic-in-eval: one server cannot replay with synthetic acceptance and then be evaluated; submit the eval with --evals-only")
	case tokens > len(curve):
		g.failf(s.Tokens.pos, "golden-acceptance: a replay needs the length for %d draft tokens, which curve %q does not have; add it under acceptance/", tokens, s.Curve)
	default:
		length, g.out.Workload.Acceptance = toDatum(curve[tokens-1]), curve[tokens-1]
	}
	if g.recipe.file.Engine == sglang {
		g.sglangSpeculation(s, tokens, length)
		return
	}
	var config object
	config.set("method", toDatum(s.Method))
	config.set("model", g.draft(s))
	config.set("num_speculative_tokens", toDatum(tokens))
	g.merge(&config, s.Extra)
	if length != nil {
		config.set("rejection_sample_method", toDatum("synthetic"))
		config.set("synthetic_acceptance_length", length)
	} else if s.Verify != "" {
		config.set("rejection_sample_method", toDatum(s.Verify))
	}
	if tp := config.get("draft_tensor_parallel_size").String(); tp != "" && tp != "1" && tp != toDatum(g.point.TP/g.engines()).String() {
		g.report(s.Pos, "engine-constraints", "draft_tensor_parallel_size is %s; make it 1 or the target's", tp)
	}
	g.flags.set("--speculative-config", config.datum())
}

// draft returns what the engine calls the draft model, or nil if it is built in.
func (g *rendering) draft(s speculation) datum {
	switch {
	case s.Draft == "":
		return nil
	case !s.StageDraft:
		return toDatum(s.Draft)
	}
	return toDatum(plan.ModelsDir + "/" + path.Base(s.Draft))
}
