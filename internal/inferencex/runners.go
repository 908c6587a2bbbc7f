package inferencex

import (
	"fmt"
	"math/big"
	"strconv"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

// runners is a runners.yaml file.
type runners struct {
	Labels   yamlfile.Map[[]string] `yaml:"labels,required"`
	Hardware yamlfile.Map[hardware] `yaml:"hardware"`
	flat     bool                   // only a mapping of labels, the older spelling
}

type hardware struct {
	yamlfile.Source
	DRAMMiB int `yaml:"available-cpu-dram-mib,required"`
	GPUs    int `yaml:"gpus-per-node,required"`
}

func (r *runners) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	r.flat = n.Kind == yaml.MappingNode && len(n.Content) > 1 && n.Content[1].Kind == yaml.SequenceNode
	if r.flat {
		d.Value(n, &r.Labels)
		return
	}
	d.Fields(n, r)
}

// GPUsPerNode returns how many GPUs a runners file gives a node of each label. Load reports the file's mistakes.
func GPUsPerNode(runnersFile yamlfile.File) map[string]int {
	var reader yamlfile.Reader
	var listed runners
	_ = reader.Decode(runnersFile, &listed)
	gpus := map[string]int{}
	for _, entry := range listed.Hardware {
		gpus[entry.Key] = entry.Value.GPUs
	}
	return gpus
}

// maxDRAMMiB is InferenceX's ceiling on host memory (3 TB), which keeps
// results comparable between fleets.
const maxDRAMMiB = 2_861_022

// dramBudget is the share of a host's memory, in decimal GB, that goes with a
// job's GPUs. It is exact, because floating point lands on the wrong side of
// the floor for some real inputs.
func (h hardware) dramBudget(share float64, gpus int, multinode bool) (int, error) {
	switch {
	case !multinode && gpus > h.GPUs:
		return 0, fmt.Errorf("the entry needs %d GPUs, but a node has %d", gpus, h.GPUs)
	case multinode && max(gpus, h.GPUs)%min(gpus, h.GPUs) != 0:
		return 0, fmt.Errorf("a prefill worker of %d GPUs does not tile nodes of %d", gpus, h.GPUs)
	}
	budget, _ := new(big.Rat).SetString(strconv.FormatFloat(share, 'f', -1, 64))
	budget.Mul(budget, big.NewRat(int64(min(h.DRAMMiB, maxDRAMMiB))<<20, 1e9))
	budget.Mul(budget, big.NewRat(int64(min(gpus, h.GPUs)), int64(h.GPUs)))
	return int(new(big.Int).Quo(budget.Num(), budget.Denom()).Int64()), nil
}
