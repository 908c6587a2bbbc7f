package vllm

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A UsageError is what argparse would refuse, with exit status 2.
type UsageError string

func (e UsageError) Error() string { return "vllm: error: " + string(e) }

// The options of `vllm serve` that the stand-in knows, by the type of their value.
var (
	switches = strings.Fields(`async-scheduling disable-cascade-attn disable-custom-all-reduce disable-hybrid-kv-cache-manager
		disable-log-stats disable-sliding-window disable-uvicorn-access-log enable-auto-tool-choice enable-chunked-prefill
		enable-cumem-allocator enable-dbo enable-ep-weight-filter enable-eplb enable-expert-parallel enable-flashinfer-autotune
		enable-log-requests enable-prefix-caching enable-prompt-tokens-details enable-sleep-mode enforce-eager
		language-model-only skip-tokenizer-init trust-remote-code`)
	integers = strings.Fields(`api-server-count block-size data-parallel-size decode-context-parallel-size long-prefill-token-threshold
		max-cudagraph-capture-size max-num-batched-tokens max-num-seqs num-gpu-blocks-override pipeline-parallel-size port
		prefill-context-parallel-size prefill-schedule-interval prefix-match-unit seed stream-interval tensor-parallel-size`)
	floats  = strings.Fields(`cpu-offload-gb gpu-memory-utilization kv-offloading-size`)
	objects = strings.Fields(`additional-config attention-config compilation-config default-chat-template-kwargs hf-overrides
		kernel-config kv-transfer-config model-loader-extra-config override-generation-config speculative-config`)
	texts = strings.Fields(`all2all-backend api-key attention-backend chat-template distributed-executor-backend download-dir
		generation-config host load-format max-model-len moe-backend quantization reasoning-parser revision served-model-name
		tokenizer tokenizer-mode tool-call-parser`)
	choices = map[string][]string{
		"dcp-comm-backend":      {"a2a", "ag_rs"},
		"dtype":                 {"auto", "bfloat16", "float", "float16", "float32", "half"},
		"kv-cache-dtype":        {"auto", "bfloat16", "fp8", "fp8_ds_mla", "fp8_e4m3", "fp8_e5m2"},
		"kv-offloading-backend": {"lmcache", "native"},
		"mm-encoder-tp-mode":    {"data", "weights"},
	}
	shortFlags = map[string]string{
		"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-dp": "--data-parallel-size",
		"-dcp": "--decode-context-parallel-size", "-q": "--quantization",
	}
)

// flags holds checked values by option name.
type flags map[string]string

func parseFlags(args []string) (model string, f flags, err error) {
	f = flags{}
	var unknown []string
	for i := 0; i < len(args); i++ {
		arg, value, hasValue := strings.Cut(args[i], "=")
		if long, ok := shortFlags[arg]; ok {
			arg = long
		}
		name, key, dotted := strings.Cut(strings.TrimPrefix(arg, "--"), ".")
		name = strings.ReplaceAll(name, "_", "-")
		switch negated, isNegation := strings.CutPrefix(name, "no-"); {
		case !strings.HasPrefix(arg, "-") && model == "":
			model = args[i]
			continue
		case !strings.HasPrefix(arg, "--"):
		case slices.Contains(switches, negated) && !hasValue:
			f[negated] = strconv.FormatBool(!isNegation)
			continue
		case choices[name] != nil || slices.Contains(slices.Concat(integers, floats, objects, texts), name):
			if !hasValue {
				if i++; i == len(args) || strings.HasPrefix(args[i], "--") {
					return "", nil, UsageError("argument --" + name + ": expected one argument")
				}
				value = args[i]
			}
			if dotted {
				value = fmt.Sprintf("{%q:%q}", key, value)
			}
			if f[name] = value; !validValue(name, value) {
				return "", nil, UsageError(fmt.Sprintf("argument --%s: invalid value: '%s'", name, value))
			}
			continue
		}
		unknown = append(unknown, args[i])
	}
	switch {
	case unknown != nil:
		return "", nil, UsageError("unrecognized arguments: " + strings.Join(unknown, " "))
	case model == "":
		return "", nil, UsageError("the following arguments are required: model_tag")
	}
	return model, f, nil
}

func validValue(name, value string) bool {
	var err error
	switch {
	case choices[name] != nil:
		return slices.Contains(choices[name], value)
	case slices.Contains(integers, name), name == "max-model-len" && value != "auto":
		_, err = strconv.Atoi(value)
	case slices.Contains(floats, name):
		_, err = strconv.ParseFloat(value, 64)
	case slices.Contains(objects, name):
		err = json.Unmarshal([]byte(value), new(map[string]json.RawMessage))
	}
	return err == nil
}

func (f flags) number(name string, fallback float64) float64 {
	if n, err := strconv.ParseFloat(f[name], 64); err == nil {
		return n
	}
	return fallback
}

func (f flags) count(name string, fallback int) int { return int(f.number(name, float64(fallback))) }
