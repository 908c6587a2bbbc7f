package srt

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/yamlfile"
)

// The settings by which each engine is told to accept draft tokens at a fixed rate, whatever they are.
const (
	sglangLength = "SGLANG_SIMULATE_ACC_LEN"
	trtllmTokens = "TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS" // the length less one
	atomLength   = "spec-decode-acceptance-length"
	vllmMethod   = "rejection_sample_method"
	vllmLength   = "synthetic_acceptance_length"
)

// setAcceptance gives the engines the synthetic acceptance length that the row asks for. An eval
// gets none, even if the recipe has its own, because the engine's output is then not the model's.
func (r *reading) setAcceptance() {
	point := r.spec.Point
	switch {
	case point.EvalOnly:
		r.removeAcceptance()
	case strings.EqualFold(point.Setting(syntheticSetting), "true"):
		length, err := strconv.ParseFloat(point.Setting(lengthSetting), 64)
		if err != nil || !(length >= 1 && length <= 100) {
			r.problems.Addf(r.Pos, "the row sets %s, so it needs a %s from 1 to 100", syntheticSetting, lengthSetting)
			return
		}
		r.addAcceptance(length)
	}
	r.spec.Load.Acceptance = r.acceptance()
}

func (r *reading) addAcceptance(length float64) {
	changed := false
	for _, s := range r.sections() {
		switch r.engine() {
		case engine.SGLang:
			if _, own := s.Env.Get(sglangLength); own {
				r.problems.Addf(s.At("env"), "the row sets %s, but the recipe has its own %s",
					syntheticSetting, sglangLength)
			}
			s.Env = append(s.Env, yamlfile.Map[string]{
				{Key: sglangLength, Value: strconv.FormatFloat(length, 'g', 6, 64)},
				{Key: "SGLANG_SIMULATE_ACC_METHOD", Value: "match-expected"},
				{Key: "SGLANG_SIMULATE_ACC_TOKEN_MODE", Value: "real-draft-token"},
			}...)
			changed = true
		case engine.VLLM:
			if config := r.speculativeConfig(s); config != nil {
				config = config.With(vllmMethod, `"synthetic"`).With(vllmLength, pythonFloat(length))
				s.Args.set("speculative-config", text(config.Compact()))
				changed = true
			}
		}
	}
	if !changed {
		r.problems.Addf(r.At("backend"), "the row sets %s, which needs SGLang, or vLLM with a speculative-config",
			syntheticSetting)
	}
}

func (r *reading) removeAcceptance() {
	isSynthetic := func(variable yamlfile.Entry[string]) bool {
		return variable.Key == trtllmTokens || strings.HasPrefix(variable.Key, "SGLANG_SIMULATE_ACC_")
	}
	r.Environment = slices.DeleteFunc(r.Environment, isSynthetic)
	for _, s := range r.sections() {
		s.Env = slices.DeleteFunc(s.Env, isSynthetic)
		if s.Args.find(atomLength) != nil {
			s.Args.set(atomLength, value{&yaml.Node{Kind: yaml.ScalarNode}})
		}
		if config := r.speculativeConfig(s); config.Get(vllmMethod) == `"synthetic"` {
			s.Args.set("speculative-config", text(config.Without(vllmMethod, vllmLength).Compact()))
		}
	}
}

// acceptance returns the synthetic length of the workers that decode, or 0.
func (r *reading) acceptance() float64 {
	for _, s := range r.sections() {
		if s.Workers == 0 || s.name == job.RolePrefill {
			continue
		}
		env := slices.Concat(r.Environment, s.Env)
		forced, _ := env.Get(trtllmTokens)
		if tokens, err := strconv.ParseFloat(forced, 64); err == nil {
			return tokens + 1
		}
		simulated, _ := env.Get(sglangLength)
		if entry := s.Args.find(atomLength); entry != nil {
			simulated = entry.Value.String()
		}
		for _, written := range []string{simulated, r.speculativeConfig(s).Get(vllmLength)} {
			if length, err := strconv.ParseFloat(written, 64); err == nil {
				return length
			}
		}
	}
	return 0
}

// speculativeConfig returns a vLLM role's speculative-config, or nil.
func (r *reading) speculativeConfig(s section) launch.Object {
	entry := s.Args.find("speculative-config")
	if r.engine() != engine.VLLM || entry == nil || entry.Value.isNull() {
		return nil
	}
	config, err := launch.ParseObject(entry.Value.String())
	if err != nil {
		r.problems.Addf(entry.Pos, "speculative-config must be JSON, in quotes: %v", err)
	}
	return config
}
