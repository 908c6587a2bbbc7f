package amd

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// An sglangModel is an entry of models.yaml.
type sglangModel struct {
	BaseFlags words `yaml:"base_flags"`
	MTPFlags  words `yaml:"mtp_flags"`
	DPFlags   words `yaml:"dp_flags"`
	EPFlags   words `yaml:"ep_flags"`
	// WeightsDir is where the weights are on AMD's own cluster.
	WeightsDir string `yaml:"hf_dir"`

	Prefill struct {
		MemoryFraction float64     `yaml:"mem_fraction_static"`
		NoRadixCache   *bool       `yaml:"disable_radix_cache"`
		NoGraphs       bool        `yaml:"disable_cuda_graph"`
		DP             sglangSizes `yaml:"dp"`
		NoDP           sglangSizes `yaml:"no_dp"`
	} `yaml:"prefill"`

	Decode struct {
		MemoryFraction float64     `yaml:"mem_fraction_static"`
		RoundRobin     *bool       `yaml:"prefill_round_robin_balance"`
		RadixCache     bool        `yaml:"disagg_decode_enable_radix_cache"`
		DP             sglangSizes `yaml:"dp"`
		EPOnly         sglangSizes `yaml:"ep_only"`
		NoDP           sglangSizes `yaml:"no_dp"`
	} `yaml:"decode"`
}

func (m *sglangModel) prefillSizes(side *job.Workers) *sglangSizes {
	if side.DPAttn {
		return &m.Prefill.DP
	}
	return &m.Prefill.NoDP
}

func isOnByDefault(setting *bool) bool { return setting == nil || *setting }

// sglangSizes are a role's limits under one kind of parallelism.
type sglangSizes struct {
	yamlfile.Source
	MaxRunning      int        `yaml:"max_running_requests"`
	Chunk           string     `yaml:"chunked_prefill_size"`
	Graphs          string     `yaml:"cuda_graph_bs"`
	GraphRange      batchRange `yaml:"cuda_graph_bs_range"`
	Context         int        `yaml:"context_length"`
	MaxTokens       int        `yaml:"max_total_tokens"`
	TwoBatchOverlap bool       `yaml:"enable_two_batch_overlap"`
}

// chunk returns the prefill chunk, which is a number or a product of numbers and variables.
func (s *sglangSizes) chunk(variables map[string]int) (int, error) {
	if s.Chunk == "" {
		return 262144, nil
	}
	product := 1
	for factor := range strings.SplitSeq(s.Chunk, "*") {
		factor = strings.TrimSpace(factor)
		value, err := strconv.Atoi(factor)
		if variable, known := variables[factor]; known {
			value = variable
		} else if err != nil {
			return 0, s.At("chunked_prefill_size").Errorf("chunked_prefill_size is a product of numbers and of %s, not %q",
				strings.Join(slices.Sorted(maps.Keys(variables)), ", "), s.Chunk)
		}
		product *= value
	}
	return product, nil
}

// A batchRange is the batch sizes from first to last, written as in 1-128.
type batchRange struct {
	first, last int
}

// maxBatch keeps a mistyped range from making a huge command.
const maxBatch = 8192

// DecodeYAML implements yamlfile.Unmarshaler.
func (b *batchRange) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	first, last, _ := strings.Cut(n.Value, "-")
	b.first, _ = strconv.Atoi(first) // what is not a number is refused below, as 0
	b.last, _ = strconv.Atoi(last)
	if b.first < 1 || b.last < b.first || b.last > maxBatch {
		d.Errorf(n, "expected a range of batch sizes up to %d, as in 1-128", maxBatch)
	}
}

// upTo lists the sizes, or those from 1 to a default if the range was not given.
func (b batchRange) upTo(fallback int) []string {
	if b.last == 0 {
		b = batchRange{first: 1, last: fallback}
	}
	var sizes []string
	for size := b.first; size <= b.last; size++ {
		sizes = append(sizes, strconv.Itoa(size))
	}
	return sizes
}

// An atomModel is an entry of models_atom.yaml. TP and EP name the two kinds of data-parallel attention.
type atomModel struct {
	yamlfile.Source
	Env   words `yaml:"env"`
	TPEnv words `yaml:"tp_dp_env"`
	EPEnv words `yaml:"ep_dp_env"`

	TPFlags        words  `yaml:"tp_dp_flags"`
	PrefillTPFlags *words `yaml:"prefill_tp_dp_flags"`
	DecodeTPFlags  *words `yaml:"decode_tp_dp_flags"`
	EPFlags        words  `yaml:"ep_dp_flags"`
	PrefillEPFlags *words `yaml:"prefill_ep_dp_flags"`
	DecodeEPFlags  *words `yaml:"decode_ep_dp_flags"`
	// MTPFlags ends with the flag that takes the number of draft tokens.
	MTPFlags     words `yaml:"mtp_flags"`
	KVCacheFlags words `yaml:"kv_cache_flags"`

	Quantization   string `yaml:"online_quant_config"`
	DPQuantization string `yaml:"online_quant_dpa_config"`
	BlockSize      string `yaml:"block_size"`
	MemoryFraction string `yaml:"mem_frac_static"`
	MaxModelLen    string `yaml:"max_model_len"`
	MaxSequences   string `yaml:"max_num_seqs"`
	MaxBatchTokens string `yaml:"max_num_batched_tokens"`
	DelayFactor    string `yaml:"scheduler_delay_factor"`
	WeightsDir     string `yaml:"hf_dir"`
}
