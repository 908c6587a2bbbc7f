package inferencex

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

// runners is a runners.yaml file. Its entries are decoded only when a selected config needs them.
type runners struct {
	file               string
	labels             yamlfile.Map[[]string]
	hardware, clusters *yaml.Node
	flat               bool // only a mapping of labels, the older spelling
}

// readRunners reads a runners file as PyYAML does: of a repeated key, the last value wins.
func readRunners(file yamlfile.File) (*runners, yamlfile.Problems) {
	root, problems := file.Tree()
	if problems != nil {
		return nil, problems
	}
	r := &runners{file: file.Name, hardware: yamlfile.Lookup(root, "hardware"), clusters: yamlfile.Lookup(root, "clusters")}
	labels := yamlfile.Lookup(root, "labels")
	if labels == nil {
		r.flat = root.Kind == yaml.MappingNode && len(root.Content) > 1 && root.Content[1].Kind == yaml.SequenceNode
		if !r.flat {
			problems.Addf(yamlfile.Pos{File: file.Name, Line: root.Line, Column: root.Column}, `missing field "labels"`)
			return nil, problems
		}
		labels = root
	}
	r.labels, problems = yamlfile.DecodeTree[yamlfile.Map[[]string]](file.Name, labels)
	return r, problems
}

// GPUsPerNode returns how many GPUs a runners file gives a node of each label. Load reports the file's mistakes.
func GPUsPerNode(runnersFile yamlfile.File) map[string]int {
	gpus := map[string]int{}
	listed, problems := readRunners(runnersFile)
	if problems != nil {
		return gpus
	}
	for _, label := range slices.Concat(listed.labels.Keys(), keysOf(listed.hardware)) {
		if listed.clusters == nil && yamlfile.Lookup(listed.hardware, label) == nil {
			continue // the earlier form does not promise that a plain label's nodes are alike
		}
		if cluster, _ := listed.cluster(label); cluster.GPUsPerNode > 0 {
			gpus[label] = cluster.GPUsPerNode
		}
	}
	return gpus
}

// keysOf returns the keys of a mapping, and nothing for any other node.
func keysOf(mapping *yaml.Node) (keys []string) {
	if mapping != nil && mapping.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(mapping.Content, 2) {
			keys = append(keys, pair[0].Value)
		}
	}
	return keys
}

// maxDRAMMiB is InferenceX's ceiling on host memory (3 TB), which keeps
// results comparable between fleets.
const maxDRAMMiB = 2_861_022

// dramBudget is the share of a host's memory, in decimal GB, that goes with a
// job's GPUs. It is exact, because floating point lands on the wrong side of
// the floor for some real inputs.
func (c Cluster) dramBudget(share float64, gpus int, multinode bool) (int, error) {
	switch {
	case c.DRAMMiB == 0:
		return 0, errors.New("its cluster has no available-cpu-dram-mib")
	case !multinode && gpus > c.GPUsPerNode:
		return 0, fmt.Errorf("the entry needs %d GPUs, but a node has %d", gpus, c.GPUsPerNode)
	case multinode && max(gpus, c.GPUsPerNode)%min(gpus, c.GPUsPerNode) != 0:
		return 0, fmt.Errorf("a prefill worker of %d GPUs does not tile nodes of %d", gpus, c.GPUsPerNode)
	}
	budget, _ := new(big.Rat).SetString(strconv.FormatFloat(share, 'f', -1, 64))
	budget.Mul(budget, big.NewRat(int64(min(c.DRAMMiB, maxDRAMMiB))<<20, 1e9))
	budget.Mul(budget, big.NewRat(int64(min(gpus, c.GPUsPerNode)), int64(c.GPUsPerNode)))
	return int(new(big.Int).Quo(budget.Num(), budget.Denom()).Int64()), nil
}
