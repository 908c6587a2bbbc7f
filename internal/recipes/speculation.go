package recipes

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A speculation is what a recipe says of speculative decoding.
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

// override takes over what a later layer says.
func (s *speculation) override(later *speculation) {
	s.Pos = cmp.Or(s.Pos, later.Pos)
	s.Method = cmp.Or(later.Method, s.Method)
	s.Draft = cmp.Or(later.Draft, s.Draft)
	s.StageDraft = s.StageDraft || later.StageDraft
	s.CacheDraft = s.CacheDraft || later.CacheDraft
	s.Tokens = cmp.Or(later.Tokens, s.Tokens)
	s.Curve = cmp.Or(later.Curve, s.Curve)
	s.Verify = cmp.Or(later.Verify, s.Verify)
	s.Extra = slices.Concat(s.Extra, later.Extra)
}

// A curve gives the golden acceptance lengths for 1, 2, ... draft tokens.
type curve struct {
	file    string
	lengths []float64
}

func (l *Library) addCurves(reader *yamlfile.Reader, file yamlfile.File) yamlfile.Problems {
	var curves yamlfile.Map[[]float64]
	problems := reader.Decode(file, &curves)
	if problems != nil {
		return problems
	}
	for _, c := range curves {
		if _, ok := l.curves[c.Key]; ok {
			problems.Addf(c.Pos, "the curve %q is defined twice", c.Key)
		}
		for i, length := range c.Value {
			tokens := i + 1
			if length < 1 || length > float64(tokens+1) {
				problems.Addf(c.Pos, "with %d draft tokens the acceptance length is between 1 and %d, not %v",
					tokens, tokens+1, length)
			}
		}
		l.curves[c.Key] = curve{file: file.Name, lengths: c.Value}
	}
	return problems
}

// derivedSpeculationKeys are the keys of vLLM's --speculative-config that a recipe may not give as extras.
var derivedSpeculationKeys = []string{
	"method", "model", "num_speculative_tokens",
	"rejection_sample_method", "synthetic_acceptance_length", "synthetic_acceptance_rates",
}

func (c *compiler) speculation(s *speculation) {
	c.earlyValue(s.Tokens)
	c.fields(s.Extra)
	if c.engine.speculate == nil {
		c.problems.Addf(s.Pos, "dead-setting: a script sets up its own speculation")
	}
	if named, ok := c.library.curves[s.Curve]; ok {
		c.curves = append(c.curves, named)
	} else if s.Has("curve") {
		known := slices.Sorted(maps.Keys(c.library.curves))
		c.problems.Addf(s.At("curve"), "no file under acceptance/ has the curve %q%s", s.Curve, yamlfile.Suggest(s.Curve, known))
	}
	for _, extra := range s.Extra {
		if slices.Contains(derivedSpeculationKeys, extra.Key) {
			c.problems.Addf(extra.Pos, "%s is not an extra: it follows from method, draft, tokens, curve and verify", extra.Key)
		}
	}
}

// A drafting is a recipe's speculation, worked out for one point. With no tokens, the point does not speculate.
type drafting struct {
	speculation
	tokens int
	// model is what the engine calls the draft model, or nil if it is built in.
	model datum
	// acceptance is the synthetic acceptance length, or 0 if drafts are really verified.
	acceptance float64
}

// acceptanceLength returns nil if drafts are really verified, which leaves a setting out.
func (d drafting) acceptanceLength() datum {
	if d.acceptance == 0 {
		return nil
	}
	return toDatum(d.acceptance)
}

// resolveSpeculation works out how the point speculates, and has its draft model downloaded.
func (g *rendering) resolveSpeculation(s speculation) drafting {
	if !g.point.Speculates() {
		return drafting{}
	}
	if s.Verify == "synthetic" {
		g.failf(s.Pos, "synthetic-in-eval: verify is for runs with real acceptance")
	}
	if s.Tokens == nil || s.Method == "" && g.engine != commandEngine {
		g.failf(cmp.Or(s.Pos, g.recipe.file.Pos),
			"the point has spec-decoding: %s, but the recipe has no speculation method and tokens", g.point.SpecDecoding)
		return drafting{}
	}
	tokens := g.count(s.Tokens)
	model := g.fetchDraft(s, tokens)
	if tokens == 0 {
		g.label.SpecDecoding = "none"
		g.report(s.Tokens.pos, "label-mismatch",
			"some points are launched without speculation, and their results say so; split the config to match")
		return drafting{}
	}
	g.checkSpeculationKey(s, "extra", s.Extra != nil)
	g.checkSpeculationKey(s, "verify", s.Verify != "")
	return drafting{speculation: s, tokens: tokens, model: model, acceptance: g.syntheticAcceptance(s, tokens)}
}

func (g *rendering) checkSpeculationKey(s speculation, key string, written bool) {
	if written && !slices.Contains(g.engine.speculationKeys, key) {
		g.failf(s.Pos, "dead-setting: this engine's speculation has no %s; write its flags instead", key)
	}
}

// fetchDraft adds the draft model's download, and returns what the engine calls the model.
func (g *rendering) fetchDraft(s speculation, tokens int) datum {
	switch {
	case s.Draft == "":
		return nil
	case s.StageDraft:
		dir := plan.ModelsDir + "/" + path.Base(s.Draft)
		g.download(s.Draft, "model", dir)
		return toDatum(dir)
	case s.CacheDraft:
		g.download(s.Draft, "model", "")
	case tokens > 0:
		download := plan.Download{Repo: s.Draft, Type: "model", Timeout: plan.In(launch.DownloadTimeout)}
		g.out.EngineDownloads = append(g.out.EngineDownloads, download)
	}
	return toDatum(s.Draft)
}

// syntheticAcceptance returns the golden length for a replay, and 0 for any other load. Replayed prompts are
// synthetic, so real acceptance on them would mean nothing; nor would an eval's accuracy under synthetic acceptance.
func (g *rendering) syntheticAcceptance(s speculation, tokens int) float64 {
	lengths := g.recipe.library.curves[s.Curve].lengths
	switch {
	case g.point.EvalOnly || g.point.Scenario != job.Agentic:
		return 0
	case g.point.RunEval:
		g.failf(s.Pos, "synthetic-in-eval: one server cannot replay with synthetic acceptance and then be evaluated; "+
			"submit the eval with --evals-only")
		return 0
	case tokens > len(lengths):
		g.failf(s.Tokens.pos, "golden-acceptance: a replay needs the length for %d draft tokens, "+
			"which curve %q does not have; add it under acceptance/", tokens, s.Curve)
		return 0
	}
	return lengths[tokens-1]
}

// provideDrafting lets the recipe's settings read how the point speculates.
func (s scope) provideDrafting(d drafting) {
	var tokens, model, acceptance any
	if d.tokens > 0 {
		tokens = d.tokens
	}
	if d.model != nil {
		model = d.model.String()
	}
	if d.acceptance > 0 {
		acceptance = d.acceptance
	}
	s[draftTokensName] = tokens
	s[draftModelName] = model
	s[acceptanceLengthName] = acceptance
}
