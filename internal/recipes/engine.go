package recipes

import (
	"cmp"
	"fmt"

	"gpusweep/internal/plan"
)

// The engines that are built in.
const (
	vllm   = "vllm"
	sglang = "sglang"
	script = "script"
)

const servedNameFlag = "--served-model-name"

// owners lists the flags that a recipe may not write, and what sets each. A
// result is labelled from its point, so these must follow from the point.
var owners = map[string]map[string]string{
	vllm: {
		"--host": "the node", "--port": "the node", servedNameFlag: "the config's model",
		"--tensor-parallel-size": "the config's tp", "-tp": "the config's tp", "-dp": "the config's dp-attn",
		"-pp": "the config's pp", "-dcp": "the config's dcp-size", "--enable-expert-parallel": "the config's ep",
		"--speculative-config": "the speculation section", "--kv-transfer-config": "the offload section", "--kv-offloading-size": "the offload section",
	},
	sglang: {
		"--host": "the node", "--port": "the node", servedNameFlag: "the config's model", "--model-path": "the config's model",
		"--tp": "the config's tp", "--tp-size": "the config's tp", "--dp": "the config's dp-attn", "--dp-size": "the config's dp-attn", "--ep-size": "the config's ep",
		"--speculative-algorithm": "the speculation section", "--speculative-num-steps": "the speculation section", "--hicache-size": "the offload section",
	},
}

func checkOwner(engine, flag string) error {
	if owner, owned := owners[engine][canonicalFlag(flag)]; owned {
		return fmt.Errorf("%s cannot be set here: it comes from %s", flag, owner)
	}
	return nil
}

// command returns the server's whole command line.
func (g *rendering) command() []string {
	var start []string
	var flags object
	switch g.recipe.file.Engine {
	case vllm:
		start, flags = g.vllm()
	case sglang:
		start, flags = g.sglang()
	default:
		start = g.texts(g.recipe.file.Command)
	}
	return append(start, append(flags, g.flags...).argv()...)
}

// address returns the flags that say where, and as what, a built-in engine answers.
func (g *rendering) address() (flags object) {
	if !g.unnamed {
		flags.set(servedNameFlag, toDatum(g.servedName()))
	}
	return append(flags, member{"--host", toDatum("127.0.0.1")}, member{"--port", toDatum(g.enginePort())})
}

func (g *rendering) servedName() string {
	if g.unnamed {
		return plan.ModelPath
	}
	return plan.Literal(g.point.Model)
}

func (g *rendering) sglang() ([]string, object) {
	p := g.point
	if p.DPAttn || p.PP*p.DCP*p.PCP > 1 {
		g.failf(g.recipe.file.At("engine"), "label-mismatch: engine sglang launches only tp and ep; run this point with --recipe script")
	}
	flags := append(g.address(), member{"--tp", toDatum(p.TP)}, member{"--dp", toDatum(1)}, member{"--ep-size", toDatum(p.EP)})
	return []string{"python3", "-m", "sglang.launch_server", "--model-path", plan.ModelPath}, flags
}

func (g *rendering) sglangSpeculation(s speculation, tokens int, length datum) {
	g.flags.set("--speculative-algorithm", toDatum(s.Method))
	g.flags.set("--speculative-draft-model-path", g.draft(s))
	g.flags.set("--speculative-num-steps", toDatum(tokens))
	g.flags.set("--speculative-eagle-topk", toDatum(1))
	g.flags.set("--speculative-num-draft-tokens", toDatum(tokens+1))
	if s.Extra != nil || s.Verify != "" {
		g.failf(cmp.Or(s.At("extra"), s.Pos), "dead-setting: SGLang has no extra or verify; write its flags instead")
	}
	if g.env.set("SGLANG_SIMULATE_ACC_LEN", length); length != nil {
		g.env.set("SGLANG_SIMULATE_ACC_METHOD", toDatum("match-expected"))
		g.env.set("SGLANG_SIMULATE_ACC_TOKEN_MODE", toDatum("real-draft-token"))
	}
}
