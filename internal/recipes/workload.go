package recipes

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// workload describes what is run against the server.
func (g *rendering) workload() {
	p := g.point
	w := &g.out.Workload
	w.URL = loopback(plan.Port)
	w.EngineURL = loopback(g.enginePort())
	w.Model = g.servedName()
	w.Telemetry = g.telemetry
	w.StallTimeout = plan.In(cmp.Or(g.recipe.file.Timeout.Stall, defaultStallTimeout))
	w.Warmup = officialWarmup
	if g.Warmup != nil {
		w.Warmup = *g.Warmup
	}
	g.out.Shortened = g.EvalLimit > 0 && evaluates(p)

	switch {
	case p.EvalOnly:
		w.Kind = plan.NoLoad
	case p.Scenario == job.FixedSeqLen:
		w.Kind = plan.Fixed
		w.Chat = g.load.Chat
	default:
		w.Kind = plan.Replay
		w.Duration = plan.Seconds(p.Duration)
		if p.Duration != officialDuration || w.Warmup != officialWarmup {
			g.out.Shortened = true
		}
		if g.engine != scriptEngine {
			g.replay(w)
		} else if g.Traces != "" {
			g.failf(g.recipe.file.Pos, "a script chooses its own traces, so --traces needs a native recipe")
		}
	}
}

var datasetID = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

func (g *rendering) replay(w *plan.Workload) {
	w.Corpus = cmp.Or(g.text(g.load.Corpus), defaultCorpus)
	if g.Traces != "" {
		if !path.IsAbs(g.Traces) && !datasetID.MatchString(g.Traces) {
			g.failf(g.recipe.file.Pos, "--traces %q is neither an absolute path on the node nor a Hugging Face dataset", g.Traces)
		}
		w.Corpus = plan.Literal(g.Traces)
		g.out.Shortened = true
	}
	w.Traces = w.Corpus
	w.MaxContext = g.count(g.load.MaxContext)
	if g.routed() {
		w.SessionHeader = "X-Session-ID"
	}
	onNode := path.IsAbs(w.Corpus) || strings.HasPrefix(w.Corpus, "${")
	switch {
	case g.Driver == job.DriverAIPerf:
		g.aiperf(w)
	case w.Corpus == plan.GeneratedCorpus:
		g.out.Shortened = true
		if w.MaxContext == 0 {
			g.failf(g.load.Corpus.pos, "generated traces need max-context")
		}
	case !onNode:
		w.Traces = plan.DatasetsDir + "/" + path.Base(w.Corpus)
		g.download(w.Corpus, "dataset", w.Traces)
	}
}
