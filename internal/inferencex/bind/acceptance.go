package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
)

// The settings by which each engine is told to accept draft tokens at a fixed rate, whatever they are.
const (
	sglangLength     = "SGLANG_SIMULATE_ACC_LEN"
	sglangMethod     = "SGLANG_SIMULATE_ACC_METHOD"
	sglangTokens     = "SGLANG_SIMULATE_ACC_TOKEN_MODE"
	trtllmTokens     = "TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS" // the length less one
	atomLength       = "spec-decode-acceptance-length"
	tokenSpeedLength = "synthetic-acceptance-length"
	vllmConfig       = "speculative-config"
	vllmMethod       = "rejection_sample_method"
	vllmLength       = "synthetic_acceptance_length"
)

// A drafting is how a role speculates.
type drafting struct {
	method string
	tokens int // how many are drafted at each step, or 0 if the recipe does not say
	// These may choose among the curves of a model and a method.
	model, sampling, verify, kvType string
	// adaptive says that the engine varies how much it verifies, so that no curve applies.
	adaptive bool
	config   launch.Object // vLLM's speculative-config
}

// draftingOf reads how an engine's settings speculate. It returns nil if they do not.
func draftingOf(engine string, args *yaml.Node) (*drafting, error) {
	var d drafting
	var tokens string
	switch engine {
	case vllm:
		return vllmDrafting(at(args, keyOf(args, vllmConfig)))
	case sglang, tokenSpeed:
		d.method = strings.ToLower(setting(args, "speculative-algorithm", "speculative-algo"))
		d.model = setting(args, "speculative-draft-model-path")
		switch d.method {
		case "dspark":
			tokens = setting(args, "speculative-dspark-block-size")
		case "dflash":
			tokens = strconv.Itoa(size(args, "speculative-num-draft-tokens") - 1)
		default:
			tokens = setting(args, "speculative-num-steps")
		}
	case trtllm:
		config := at(args, "speculative_config")
		d.method = strings.ToLower(textAt(config, "decoding_type"))
		d.model, tokens = textAt(config, "speculative_model"), textAt(config, "max_draft_len")
	case atom:
		d.method = strings.ToLower(setting(args, "method"))
		d.model, tokens = setting(args, "draft-model"), setting(args, "num-speculative-tokens")
		if d.method == "dspark" {
			d.sampling = "probabilistic"
		}
	}
	if d.method == "" {
		return nil, nil
	}
	d.tokens, _ = strconv.Atoi(tokens) // no curve has a length for 0
	return &d, nil
}

func vllmDrafting(written *yaml.Node) (*drafting, error) {
	if written == nil {
		return nil, nil
	}
	config, err := launch.ParseObject(written.Value)
	if err != nil {
		return nil, fmt.Errorf("%s must be JSON, in quotes: %w", vllmConfig, err)
	}
	field := func(key string) gjson.Result { return gjson.Parse(config.Get(key)) }
	return &drafting{
		method: strings.ToLower(field("method").String()), tokens: int(field("num_speculative_tokens").Int()),
		model: field("model").String(), sampling: field("draft_sample_method").String(),
		verify: field(vllmMethod).String(), kvType: field("kv_cache_dtype").String(),
		adaptive: field("enable_adaptive_verification").Bool(), config: config,
	}, nil
}

// drafting returns how one of the recipe's roles speculates, or nil.
func (b *binding) drafting(name string) (*drafting, error) {
	role := at(b.tree, "roles", name)
	d, err := draftingOf(engineOf(b.tree, role), at(role, "args"))
	if err != nil {
		return nil, b.errorf(at(role, "args"), "%v", err)
	}
	return d, nil
}

// setAcceptance gives an agentic load's speculating roles the length of the checkout's curve. Any other job verifies
// its drafts, even if the fragment says otherwise, since the engine's output would not be the model's.
func (b *binding) setAcceptance() error {
	p, names := b.point, roleNames(b.tree)
	generating := "agg"
	if slices.Contains(names, "decode") {
		generating = "decode"
	}
	d, err := b.drafting(generating)
	if err != nil {
		return err
	}
	if d != nil && !d.adaptive && p.Scenario == job.Agentic && p.Speculates() && !p.EvalOnly {
		if b.Acceptance, err = b.goldenLength(d); err != nil {
			return err
		}
	}

	variables := []string{sglangLength, sglangMethod, sglangTokens, trtllmTokens}
	remove(at(b.tree, "environment"), variables...)
	for _, name := range names {
		role := at(b.tree, "roles", name)
		args := at(role, "args")
		remove(at(role, "env"), variables...)
		remove(args, keyOf(args, atomLength), keyOf(args, tokenSpeedLength))
		d, err := b.drafting(name)
		switch {
		case err != nil:
			return err
		case d == nil:
		case b.Acceptance > 0 && !d.adaptive:
			simulate(engineOf(b.tree, role), role, d, b.Acceptance)
		case d.verify == "synthetic" || d.config.Get(vllmLength) != "":
			set(args, keyOf(args, vllmConfig), text(d.config.With(vllmMethod, `"block"`).Without(vllmLength).String()))
		}
	}
	return nil
}

// simulate makes a role that speculates accept a mean length.
func simulate(engine string, role *yaml.Node, d *drafting, length float64) {
	digits := func(f float64) string { return strconv.FormatFloat(f, 'g', 6, 64) }
	args := section(role, "args")
	switch engine {
	case vllm:
		config := d.config.With(vllmMethod, `"synthetic"`).With(vllmLength, digits(length))
		set(args, keyOf(args, vllmConfig), text(config.String()))
	case sglang:
		env := section(role, "env")
		set(env, sglangLength, text(digits(length)))
		set(env, sglangMethod, text("match-expected"))
		set(env, sglangTokens, text("real-draft-token"))
	case trtllm:
		set(section(role, "env"), trtllmTokens, text(digits(length-1)))
	case atom:
		set(args, atomLength, plain(digits(length)))
	case tokenSpeed:
		set(args, tokenSpeedLength, plain(digits(length)))
		set(args, keyOf(args, "sampling-backend"), text("greedy"))
	}
}

// traits returns what a curve's select block may ask of the drafting, in that block's words.
func (d *drafting) traits(modelPrefix string) map[string]string {
	method, family := d.method, "default"
	if method == "eagle" || method == "nextn" {
		method = "mtp"
		if modelPrefix == "minimaxm3" {
			method = "eagle3"
		}
	}
	if strings.Contains(strings.ToLower(d.model), "gqa") {
		family = "gqa"
	}
	kvType := strings.ToLower(d.kvType)
	kvType = cmp.Or(map[string]string{"fp8_e4m3": "fp8", "bfloat16": "bf16"}[kvType], kvType)
	return map[string]string{
		"method": method, "draft_family": family, "draft_sample": d.sampling, "verify": d.verify,
		"draft_kv_cache_dtype": kvType,
	}
}
