// Package plan describes exactly what an attempt runs. The orchestrator
// renders a plan and an agent executes it knowing nothing about the model.
package plan

import (
	"time"

	"gpusweep/internal/job"
)

// A Plan is a recipe rendered for one point and one node.
type Plan struct {
	Recipe string `json:"recipe"`
	// Point is what is really launched, which is what the result is labelled with.
	Point     job.Point         `json:"point"`
	Needs     job.Needs         `json:"needs"`
	Downloads []Download        `json:"downloads"`
	Files     map[string]string `json:"files" doc:"Written under ${RESULT_DIR} before anything runs"`
	Prepare   []Step            `json:"prepare"`
	Sidecars  []Process         `json:"sidecars"`
	Server    Process           `json:"server"`
	Workload  Workload          `json:"workload"`
}

// Seconds is a duration that reads well in JSON.
type Seconds float64

// In converts a duration.
func In(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Duration converts back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// A Download fetches a Hugging Face repository, unless Dir already holds it.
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
	Unless   []string   `json:"unless,omitempty"`
	Commands [][]string `json:"commands"`
	Timeout  Seconds    `json:"timeout_s"`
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
	Eval   WorkloadKind = "lm-eval"
)

// A Workload is the measurement.
type Workload struct {
	Kind WorkloadKind `json:"kind"`
	URL  string       `json:"url"`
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
}

// workloadOverhead covers calibration, warm-up, draining and shutdown.
const workloadOverhead = 2 * time.Hour

// Limit is how long the workload may take in all.
func (w Workload) Limit() time.Duration {
	return (w.Duration + w.StallTimeout).Duration() + workloadOverhead
}

// Limit is how long the plan can take if every step uses all of its time.
func (p *Plan) Limit() time.Duration {
	total := p.Server.Ready.Timeout
	for _, d := range p.Downloads {
		total += d.Timeout
	}
	for _, s := range p.Prepare {
		total += s.Timeout
	}
	for _, s := range p.Sidecars {
		total += s.Ready.Timeout
	}
	return total.Duration() + p.Workload.Limit()
}
