package vllm

import (
	"cmp"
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
	switches = strings.Fields(`async-scheduling disable-cascade-attn disable-custom-all-reduce
		disable-hybrid-kv-cache-manager disable-log-stats disable-sliding-window disable-uvicorn-access-log
		enable-auto-tool-choice enable-chunked-prefill enable-cumem-allocator enable-dbo enable-ep-weight-filter
		enable-eplb enable-expert-parallel enable-flashinfer-autotune enable-log-requests enable-prefix-caching
		enable-prompt-tokens-details enable-sleep-mode enforce-eager language-model-only skip-tokenizer-init
		trust-remote-code`)
	integers = strings.Fields(`api-server-count block-size data-parallel-size decode-context-parallel-size
		long-prefill-token-threshold max-cudagraph-capture-size max-num-batched-tokens max-num-seqs
		num-gpu-blocks-override pipeline-parallel-size port prefill-context-parallel-size prefill-schedule-interval
		prefix-match-unit seed stream-interval tensor-parallel-size`)
	floats  = strings.Fields(`cpu-offload-gb gpu-memory-utilization kv-offloading-size`)
	objects = strings.Fields(`additional-config attention-config compilation-config
		default-chat-template-kwargs hf-overrides kernel-config kv-transfer-config model-loader-extra-config
		override-generation-config speculative-config`)
	texts = strings.Fields(`all2all-backend api-key attention-backend chat-template
		distributed-executor-backend download-dir generation-config host load-format max-model-len moe-backend
		quantization reasoning-parser revision served-model-name tokenizer tokenizer-mode tool-call-parser`)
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
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		o := splitOption(arg)
		switchName, negated := strings.CutPrefix(o.name, "no-")
		switch {
		case !strings.HasPrefix(arg, "-") && model == "":
			model = arg
		case slices.Contains(switches, switchName) && !o.hasValue:
			f[switchName] = strconv.FormatBool(!negated)
		case takesValue(o.name):
			args, err = f.set(o, args)
			if err != nil {
				return "", nil, err
			}
		default:
			unknown = append(unknown, arg)
		}
	}
	if unknown != nil {
		return "", nil, UsageError("unrecognized arguments: " + strings.Join(unknown, " "))
	}
	if model == "" {
		return "", nil, UsageError("the following arguments are required: model_tag")
	}
	return model, f, nil
}

// An option is one argument taken apart, as in --name.key=value. One that is no option has no name.
type option struct {
	name, key, value string
	hasValue         bool
}

func splitOption(arg string) option {
	var o option
	arg, o.value, o.hasValue = strings.Cut(arg, "=")
	long, isOption := strings.CutPrefix(cmp.Or(shortFlags[arg], arg), "--")
	if !isOption {
		return option{}
	}
	o.name, o.key, _ = strings.Cut(long, ".")
	o.name = strings.ReplaceAll(o.name, "_", "-")
	return o
}

func takesValue(name string) bool {
	return choices[name] != nil || slices.Contains(slices.Concat(integers, floats, objects, texts), name)
}

// set checks and keeps an option's value, which may be the first of the arguments after it. It returns those left.
func (f flags) set(o option, after []string) ([]string, error) {
	value := o.value
	if !o.hasValue {
		if len(after) == 0 || strings.HasPrefix(after[0], "--") {
			return nil, UsageError("argument --" + o.name + ": expected one argument")
		}
		value = after[0]
		after = after[1:]
	}
	if o.key != "" {
		value = fmt.Sprintf("{%q:%q}", o.key, value)
	}
	if !validValue(o.name, value) {
		return nil, UsageError(fmt.Sprintf("argument --%s: invalid value: '%s'", o.name, value))
	}
	f[o.name] = value
	return after, nil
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
