package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/inferencex/srt"
	"gpusweep/internal/job"
)

// The engines, as recipes name them.
const (
	sglang     = "sglang"
	vllm       = "vllm"
	trtllm     = "trtllm"
	atom       = "atom"
	tokenSpeed = "tokenspeed"
)

// engineOf returns the engine of one of a recipe's roles.
func engineOf(recipe, role *yaml.Node) string {
	engine := cmp.Or(at(role, "engine"), at(recipe, "engine"))
	return cmp.Or(textAt(engine, "type"), textAt(engine))
}

// frameworkEngine returns the engine of a framework such as dynamo-trt or sglang-disagg.
func frameworkEngine(framework string) string {
	engine := strings.TrimSuffix(strings.TrimPrefix(framework, "dynamo-"), "-disagg")
	if engine == "trt" {
		return trtllm
	}
	return engine
}

// selectVariant takes the one variant that is the point's. A multi-node row names it, and a single-node row fits it.
func (b *binding) selectVariant() error {
	variants, err := b.variants()
	if err != nil {
		return err
	}
	point := b.point
	if b.anyConc && !point.Multinode() {
		point.Conc = nextLabelledConc(variants, point)
	}
	var fitting []srt.Variant
	for _, v := range variants {
		if point.Multinode() || misfit(v.Tree, point) == nil {
			fitting = append(fitting, v)
		}
	}
	if len(fitting) == 1 {
		b.Variant, b.tree = fitting[0].Name, clone(fitting[0].Tree)
		return nil
	}

	var details []string
	for _, v := range fitting {
		details = append(details, v.Name)
	}
	if fitting != nil {
		return b.errorf(nil, "%d variants fit the row, so end its srt-recipe with a colon and one of %s",
			len(fitting), strings.Join(details, ", "))
	}
	for _, v := range variants {
		m := misfit(v.Tree, b.point)
		details = append(details,
			fmt.Sprintf("%s has %s %s, not %s", cmp.Or(v.Name, "the recipe"), m.what, m.has, m.wants))
	}
	return b.errorf(nil, "no variant is for %s at concurrency %d: %s"+wayRound,
		b.point.Shape(), b.point.Conc, strings.Join(details, "; "))
}

// nextLabelledConc returns the lowest concurrency from a point's upwards that some variant fits, or else the point's.
func nextLabelledConc(variants []srt.Variant, point job.Point) int {
	var concs []int
	for _, v := range variants {
		labelled := point
		if conc, err := strconv.Atoi(textAt(v.Tree, "benchmark", "env", "CONC")); err == nil {
			labelled.Conc = conc
		}
		if labelled.Conc >= point.Conc && misfit(v.Tree, labelled) == nil {
			concs = append(concs, labelled.Conc)
		}
	}
	if concs == nil {
		return point.Conc
	}
	return slices.Min(concs)
}

// A comparison sets something that a variant has beside what a row wants.
type comparison struct {
	what, has, wants string
}

func compareSize(what string, has, wants int) comparison {
	return comparison{what, strconv.Itoa(has), strconv.Itoa(wants)}
}

func compareSwitch(what string, has, wants bool) comparison {
	return comparison{what, strconv.FormatBool(has), strconv.FormatBool(wants)}
}

// misfit returns the first way in which a variant is not that of a single-node point, or nil.
func misfit(recipe *yaml.Node, p job.Point) *comparison {
	labels := at(recipe, "benchmark", "env")
	wanted := []comparison{
		{what: "CONC", wants: strconv.Itoa(p.Conc)},
		{what: "KV_OFFLOADING", wants: cmp.Or(p.KVOffloading, "none")},
	}
	if p.DRAMGB > 0 {
		wanted = append(wanted, comparison{what: "TOTAL_CPU_DRAM_GB", wants: strconv.Itoa(p.DRAMGB)})
	}
	for _, label := range wanted {
		if has := textAt(labels, label.what); has != "" && has != label.wants {
			return &comparison{label.what, has, label.wants}
		}
	}

	role := at(recipe, "roles", "agg")
	engine := engineOf(recipe, role)
	drafts, err := draftingOf(engine, at(role, "args"))
	speculates := drafts != nil || err != nil // the mistake is reported once the variant is taken
	claims := cmp.Or(textAt(labels, "SPEC_DECODING"), "none") != "none"
	all := append([]comparison{
		{"the roles", strings.Join(roleNames(recipe), " and "), "agg"},
		{"the engine", engine, frameworkEngine(p.Framework)},
		compareSwitch("speculation", speculates || claims, p.Speculates()),
	}, compareSizes(engine, role, p)...)
	if i := slices.IndexFunc(all, func(c comparison) bool { return c.has != c.wants }); i >= 0 {
		return &all[i]
	}
	return nil
}

// compareSizes compares a role's parallel sizes, in its engine's terms, with a single-node point's.
func compareSizes(engine string, role *yaml.Node, p job.Point) []comparison {
	args := at(role, "args")
	all := []comparison{
		compareSize("the dcp-size", size(args, "decode-context-parallel-size", "dcp-size"), max(p.DCP, 1)),
		compareSize("the pp", size(args, "pipeline-parallel-size", "pp-size"), max(p.PP, 1)),
		compareSize("the pcp-size", size(args, "prefill-context-parallel-size"), max(p.PCP, 1)),
	}
	// Where rows do not give a worker's GPUs, variants do, and may differ in nothing else.
	if p.WorkerGPUs == 0 && at(role, "gpus") != nil {
		all = append(all, compareSize("gpus", size(role, "gpus"), p.GPUs()))
	}
	tp, dp := size(args, "tensor-parallel-size", "tp-size"), size(args, "data-parallel-size", "dp-size")
	expertParallel := compareSwitch("enable-expert-parallel", isOn(args, "enable-expert-parallel"), p.EP > 1)
	dpAttention := compareSwitch("enable-dp-attention", isOn(args, "enable-dp-attention"), p.DPAttn)
	switch engine {
	case sglang:
		ranks := 1
		if p.DPAttn {
			ranks = p.TP
		}
		return append(all, compareSize("tensor-parallel-size", tp, p.TP), compareSize("data-parallel-size", dp, ranks),
			compareSize("expert-parallel-size", size(args, "expert-parallel-size", "ep-size"), p.EP), dpAttention)
	case vllm:
		return append(all, compareSize("tensor-parallel-size times data-parallel-size", tp*dp, p.TP),
			compareSwitch("data parallelism", dp > 1, p.DPAttn), expertParallel)
	case trtllm:
		return append(all, compareSize("tensor_parallel_size", tp, p.TP),
			compareSize("moe_expert_parallel_size", size(args, "moe-expert-parallel-size"), p.EP),
			compareSwitch("enable_attention_dp", isOn(args, "enable-attention-dp"), p.DPAttn))
	case atom:
		gpus := p.GPUs()
		if p.EP > 1 {
			all = append(all, compareSize("an ep of", gpus, p.EP))
		}
		return append(all, compareSize("a tp of", gpus, p.TP), expertParallel, dpAttention)
	}
	return all
}

// roleNames returns the names of a recipe's roles, in order.
func roleNames(recipe *yaml.Node) []string {
	var names []string
	if roles := at(recipe, "roles"); roles != nil && roles.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(roles.Content, 2) {
			if pair[1].Kind == yaml.MappingNode {
				names = append(names, pair[0].Value)
			}
		}
	}
	slices.Sort(names)
	return names
}
