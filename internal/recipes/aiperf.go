package recipes

import (
	"regexp"
	"slices"
	"strconv"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

const (
	// aiperfSource is the revision that InferenceX pins, as an archive, since some images have no git.
	aiperfSource = "aiperf @ https://github.com/SemiAnalysisAI/aiperf/archive/754356e9a39acc6cc6afb242d123bb57c3fb6f75.tar.gz"
	// aiperfPython is fetched by uv if need be: AIPerf needs 3.11 to 3.13, and the ROCm images have 3.10.
	aiperfPython = "3.11"
	uvPackage    = "uv==0.9.5"
	uvHome       = plan.ResultDir + "/uv"
	// AIPerf has an environment of its own, so that it cannot change the engine's packages.
	aiperfHome = plan.ResultDir + "/aiperf"
	// AIPerf refuses a shorter run unless it is told that the result is unofficial.
	aiperfShortestSeconds = 900
)

var aiperfCorpus = regexp.MustCompile(`^semianalysisai/cc-traces-weka-\d{6}(-256k)?$`)

// agentXCommand has the settings that every run of InferenceX's AgentX benchmark shares.
var agentXCommand = []string{
	aiperfHome + "/bin/aiperf", "profile",
	"--scenario", "inferencex-agentx-mvp",
	"--endpoint", "/v1/chat/completions",
	"--endpoint-type", "chat",
	"--streaming",
	"--stats-interval", "30",
	"--random-seed", "42",
	"--failed-request-threshold", "0.10",
	"--trajectory-start-min-ratio", "0.25",
	"--trajectory-start-max-ratio", "0.75",
	"--trace-idle-gap-cap-seconds", "300",
	"--warmup-grace-period", "1800",
	"--use-server-token-count",
	"--no-gpu-telemetry",
	"--tokenizer-trust-remote-code",
	"--num-dataset-entries", "393",
	"--slice-duration", "1.0",
}

// aiperf has InferenceX's own client make the replay.
func (g *rendering) aiperf(w *plan.Workload) {
	if !aiperfCorpus.MatchString(w.Corpus) {
		g.failf(g.recipe.file.Pos, "AIPerf replays only InferenceX's published corpora, and this recipe's is %s", w.Corpus)
	}
	g.download(w.Corpus, "dataset", "")
	g.installs = append(g.installs, installAIPerf())
	for name, value := range g.engine.aiperfEnv {
		if g.env.get(name) == nil {
			g.env.set(name, toDatum(value))
		}
	}
	g.out.Driver = job.DriverAIPerf
	w.Kind = plan.AIPerf
	w.Client = &plan.Process{Name: "aiperf", Argv: g.aiperfCommand(w), Env: aiperfEnvironment(w)}
}

func installAIPerf() plan.Step {
	const uv = uvHome + "/bin/uv"
	install := step("install AIPerf",
		plan.PipInstall("--target", uvHome, uvPackage),
		[]string{uv, "venv", "--no-cache", "--python", aiperfPython, aiperfHome},
		[]string{
			uv, "pip", "install", "--no-cache", "--python", aiperfHome + "/bin/python",
			aiperfSource, "datasets>=4.7.0", "tiktoken",
		},
	)
	install.Online = true
	return install
}

func (g *rendering) aiperfCommand(w *plan.Workload) []string {
	metricsPath := "/metrics"
	if w.Telemetry != nil {
		metricsPath = w.Telemetry.MetricsPath
	}
	argv := slices.Concat(agentXCommand, []string{
		"--url", w.URL,
		"--server-metrics", w.EngineURL + metricsPath,
		"--model", w.Model,
		"--tokenizer", plan.ModelPath,
		"--concurrency", strconv.Itoa(g.point.Conc),
		"--benchmark-duration", strconv.Itoa(g.point.Duration),
		"--warmup-requests-per-lane", strconv.Itoa(w.Warmup),
		"--public-dataset", w.Loader(),
		"--output-artifact-dir", plan.AIPerfArtifacts,
	})
	if w.MaxContext > 0 {
		argv = append(argv, "--max-context-length", strconv.Itoa(w.MaxContext))
	}
	if g.load.Chat {
		argv = append(argv, "--apply-chat-template")
	}
	if g.point.Duration < aiperfShortestSeconds {
		argv = append(argv, "--unsafe-override")
	}
	return argv
}

func aiperfEnvironment(w *plan.Workload) map[string]string {
	env := map[string]string{
		"AIPERF_DATASET_CONFIGURATION_TIMEOUT":         "1800",
		"AIPERF_SERVICE_PROFILE_CONFIGURE_TIMEOUT":     "1800",
		"AIPERF_HTTP_TCP_USER_TIMEOUT":                 "900000",
		"AIPERF_UI_REALTIME_METRICS_ENABLED":           "true",
		"AIPERF_DATASET_WEKA_LIVE_ASSISTANT_RESPONSES": "0",
	}
	if w.SessionHeader != "" {
		env["AIPERF_HTTP_X_SESSION_ID_FROM_CORRELATION_ID"] = "1"
	}
	return env
}
