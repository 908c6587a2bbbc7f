package recipes

import (
	"fmt"
	"regexp"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

const (
	// aiperfSource is the revision that InferenceX pins.
	aiperfSource = "git+https://github.com/SemiAnalysisAI/aiperf.git@754356e9a39acc6cc6afb242d123bb57c3fb6f75"
	// AIPerf has an environment of its own, so that it cannot change the engine's packages.
	aiperfHome = plan.ResultDir + "/aiperf"
	// AIPerf refuses a shorter run unless it is told that the result is unofficial.
	aiperfShortest = 900
)

var aiperfCorpus = regexp.MustCompile(`^semianalysisai/cc-traces-weka-\d{6}(-256k)?$`)

// aiperf has InferenceX's own client make the replay, with the settings of its AgentX benchmark.
func (g *rendering) aiperf(w *plan.Workload) {
	if !aiperfCorpus.MatchString(w.Corpus) {
		g.failf(g.recipe.file.Pos, "AIPerf replays only InferenceX's published corpora, and this recipe's is %s", w.Corpus)
	}
	g.download(w.Corpus, "dataset", "")
	g.installs = append(g.installs, plan.Step{Name: "install AIPerf", Online: true, Timeout: plan.In(stepTimeout), Commands: [][]string{
		{"python3", "-m", "venv", aiperfHome},
		{aiperfHome + "/bin/pip", "install", aiperfSource, "datasets>=4.7.0", "tiktoken"},
	}})

	argv := append([]string{aiperfHome + "/bin/aiperf"}, strings.Fields(`profile --scenario inferencex-agentx-mvp
		--endpoint /v1/chat/completions --endpoint-type chat --streaming --stats-interval 30 --random-seed 42 --failed-request-threshold 0.10
		--trajectory-start-min-ratio 0.25 --trajectory-start-max-ratio 0.75 --trace-idle-gap-cap-seconds 300 --warmup-grace-period 1800
		--use-server-token-count --no-gpu-telemetry --tokenizer-trust-remote-code --num-dataset-entries 393 --slice-duration 1.0`)...)
	argv = append(argv,
		"--url", w.URL, "--server-metrics", w.EngineURL+"/metrics", "--model", w.Model, "--tokenizer", plan.ModelPath,
		"--concurrency", fmt.Sprint(g.point.Conc), "--benchmark-duration", fmt.Sprint(g.point.Duration), "--warmup-requests-per-lane", fmt.Sprint(w.Warmup),
		"--public-dataset", w.Loader(), "--output-artifact-dir", plan.AIPerfArtifacts)
	if w.MaxContext > 0 {
		argv = append(argv, "--max-context-length", fmt.Sprint(w.MaxContext))
	}
	if g.point.Duration < aiperfShortest {
		argv = append(argv, "--unsafe-override")
	}
	env := map[string]string{
		"AIPERF_DATASET_CONFIGURATION_TIMEOUT": "1800", "AIPERF_SERVICE_PROFILE_CONFIGURE_TIMEOUT": "1800", "AIPERF_HTTP_TCP_USER_TIMEOUT": "900000",
		"AIPERF_UI_REALTIME_METRICS_ENABLED": "true", "AIPERF_DATASET_WEKA_LIVE_ASSISTANT_RESPONSES": "0",
	}
	if w.SessionHeader != "" {
		env["AIPERF_HTTP_X_SESSION_ID_FROM_CORRELATION_ID"] = "1"
	}
	// AIPerf keeps idle connections for 300 s, and a reset aborts its warm-up.
	if keepAlive := "VLLM_HTTP_TIMEOUT_KEEP_ALIVE"; g.recipe.file.Engine == vllm && g.out.Server.Env[keepAlive] == "" {
		g.out.Server.Env[keepAlive] = "900"
	}
	g.out.Driver, w.Kind, w.Client = job.DriverAIPerf, plan.AIPerf, &plan.Process{Name: "aiperf", Argv: argv, Env: env}
}
