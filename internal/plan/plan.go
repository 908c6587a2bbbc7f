// Package plan describes exactly what an attempt runs. The orchestrator
// renders a plan and an agent executes it knowing nothing about the model.
package plan

import (
	"strings"
	"time"

	"gpusweep/internal/job"
)

// A Plan is a recipe rendered for one point and one node.
type Plan struct {
	job.Provenance
	// Point is what is really launched, which is what the result is labelled with.
	Point     job.Point         `json:"point"`
	Needs     job.Needs         `json:"needs"`
	Downloads []Download        `json:"downloads"`
	Files     map[string]string `json:"files" doc:"Written under ${RESULT_DIR} before anything runs"`
	Prepare   []Step            `json:"prepare"`
	Sidecars  []Process         `json:"sidecars"`
	Server    Process           `json:"server"`
	Workload  Workload          `json:"workload"`
	Eval      *Eval             `json:"eval,omitempty"`
	// EngineDownloads are those that the server makes by itself, unless they are staged.
	EngineDownloads []Download `json:"engine_downloads,omitempty"`
	Keep            Seconds    `json:"keep_s,omitempty" doc:"How long the sandbox is held after the job ends"`
	// Member is set, in place of Server and Sidecars, on the plan of one host of a gang.
	Member *Member `json:"member,omitempty"`
}

// Seconds is a duration that reads well in JSON.
type Seconds float64

// In converts a duration.
func In(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Duration converts back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// A Download fetches a Hugging Face repository, unless Dir already holds it.
// Without a Dir, it goes into the Hub's own cache.
type Download struct {
	Repo    string  `json:"repo"`
	Type    string  `json:"type" enum:"model,dataset"`
	Dir     string  `json:"to"`
	Timeout Seconds `json:"timeout_s"`
}

// A Step prepares the sandbox: an install, a patch or a check.
type Step struct {
	Name string `json:"name"`
	// Unless is a command whose success shows that the step is not needed.
	Unless []string `json:"unless,omitempty"`
	// Dir, if set, is made for the commands to run in.
	Dir      string     `json:"dir,omitempty"`
	Commands [][]string `json:"commands"`
	Timeout  Seconds    `json:"timeout_s"`
	// Online says that the commands download something.
	Online bool `json:"online,omitempty"`
}

// A Process is the server or one of its sidecars.
type Process struct {
	Name  string            `json:"name"`
	Argv  []string          `json:"argv"`
	Env   map[string]string `json:"env"`
	Unset []string          `json:"unset,omitempty"`
	Ready Readiness         `json:"ready"`
	// AfterServer starts a sidecar once the server is ready, not before it.
	AfterServer bool `json:"after_server,omitempty"`
}

// Readiness says when a process may be relied on: once URL answers 200 or,
// without a URL, once it has stayed alive for Timeout.
type Readiness struct {
	URL     string  `json:"http,omitempty"`
	Timeout Seconds `json:"timeout_s"`
}

// WorkloadKind is what is run against a ready server.
type WorkloadKind string

// The kinds of workload.
const (
	Replay WorkloadKind = "replay"
	AIPerf WorkloadKind = "aiperf" // the same replay, by InferenceX's client
	Fixed  WorkloadKind = "fixed-seq-len"
	// Script runs one of InferenceX's scripts, which starts its own server.
	Script WorkloadKind = "script"
	NoLoad WorkloadKind = "none" // the job is only its eval
	// Stage fetches the plan's inputs, and runs nothing.
	Stage WorkloadKind = "stage"
)

// A Workload is the measurement.
type Workload struct {
	Kind  WorkloadKind `json:"kind"`
	URL   string       `json:"url"`
	Model string       `json:"model" doc:"The name that the server answers to"`
	// EngineURL serves /metrics and /tokenize, which a router in front may not.
	EngineURL string `json:"engine_url"`
	Corpus    string `json:"corpus" doc:"The traces' Hugging Face id, or their path on the node"`
	Traces    string `json:"traces"`
	// MaxContext, when set, drops traces that would not fit the model.
	MaxContext    int     `json:"max_context,omitempty"`
	SessionHeader string  `json:"session_header,omitempty"`
	Duration      Seconds `json:"duration_s"`
	Warmup        int     `json:"warmup_requests_per_lane"`
	StallTimeout  Seconds `json:"stall_timeout_s"`
	// Acceptance is the synthetic acceptance length that the server should show.
	Acceptance float64 `json:"acceptance_length,omitempty"`
	// Chat sends fixed-length prompts through the chat template.
	Chat   bool       `json:"chat,omitempty"`
	Script *ScriptRun `json:"script,omitempty"`
	Client *Process   `json:"client,omitempty" doc:"AIPerf's command"`
	// Fixed changes the fixed-length load. A plan that sets it needs job.FeatureFixedLoad.
	Fixed FixedLoad `json:"fixed,omitzero"`
	// Telemetry describes the engine. Without it, the agent tries those that it knows.
	Telemetry *Telemetry `json:"telemetry,omitempty"`
}

// Loader is AIPerf's name for a published corpus.
func (w Workload) Loader() string {
	return strings.NewReplacer("semianalysisai/", "semianalysis_", "-", "_").Replace(w.Corpus)
}

// AIPerfArtifacts is where AIPerf writes.
const AIPerfArtifacts = ResultDir + "/aiperf_artifacts"

// GeneratedCorpus as a workload's traces has the node generate some.
const GeneratedCorpus = "generated"

// EvalFormat is the kind of report that an eval's commands leave.
type EvalFormat string

// The reports that can be read.
const (
	LMEval   EvalFormat = "lm-eval"
	SWEBench EvalFormat = "swebench"
)

// An Eval measures accuracy, and fails the attempt below a minimum.
type Eval struct {
	Step
	Format  EvalFormat `json:"format"`
	Minimum float64    `json:"minimum"`
}

// workloadOverhead covers calibration, warm-up, draining and shutdown.
const workloadOverhead = 2 * time.Hour

// Limit is how long the workload may take in all.
func (w Workload) Limit() time.Duration {
	if w.Script != nil {
		return w.Script.Timeout.Duration()
	}
	return (w.Duration + w.StallTimeout).Duration() + workloadOverhead
}

// Limit is how long the plan can take if every step uses all of its time.
func (p *Plan) Limit() time.Duration {
	total := p.Server.Ready.Timeout + p.Member.startLimit() + p.Keep
	for _, d := range p.Downloads {
		total += d.Timeout
	}
	for _, s := range p.Prepare {
		total += s.Timeout
	}
	for _, s := range p.Sidecars {
		total += s.Ready.Timeout
	}
	if p.Eval != nil {
		total += p.Eval.Timeout
	}
	return total.Duration() + p.Workload.Limit()
}
