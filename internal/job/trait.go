package job

import (
	"slices"
	"strings"
)

// A Trait is a yes/no property of a job that a node's fault may depend on.
type Trait string

// The traits that a quarantine or cordon can be limited to.
const (
	KVOffload    Trait = "kv-offload"
	SpecDecoding Trait = "spec-decoding"
	// KVTransfer is had by a gang whose prefill workers send their KV cache to decode workers.
	KVTransfer Trait = "kv-transfer"
	// Wide is had by a gang with a worker that spans hosts.
	Wide Trait = "wide"
)

// AllTraits lists every trait.
var AllTraits = Traits{KVOffload, SpecDecoding, KVTransfer, Wide}

// GangTraits lists the traits that only multi-node jobs have. Both depend on the fabric.
var GangTraits = Traits{KVTransfer, Wide}

// Traits is a set of traits, in the order of AllTraits.
type Traits []Trait

// TraitSets returns every combination of traits, the empty one first.
func TraitSets() []Traits {
	sets := []Traits{{}}
	for _, trait := range AllTraits {
		for _, set := range sets {
			sets = append(sets, append(slices.Clone(set), trait))
		}
	}
	return sets
}

// ParseTraits reads what String wrote.
func ParseTraits(text string) Traits {
	traits := Traits{}
	for name := range strings.SplitSeq(text, ",") {
		if name != "" {
			traits = append(traits, Trait(name))
		}
	}
	return traits
}

// Has reports whether t is in the set.
func (ts Traits) Has(t Trait) bool { return slices.Contains(ts, t) }

// Overlaps reports whether the sets share a trait.
func (ts Traits) Overlaps(other Traits) bool { return slices.ContainsFunc(ts, other.Has) }

func (ts Traits) String() string {
	names := make([]string, len(ts))
	for i, t := range ts {
		names[i] = string(t)
	}
	return strings.Join(names, ",")
}

// Traits returns the traits that the point has.
func (p Point) Traits() Traits {
	traits := Traits{}
	if p.Backend != nil {
		traits = append(traits, KVOffload)
	}
	if p.Speculates() {
		traits = append(traits, SpecDecoding)
	}
	if p.TransfersKV() {
		traits = append(traits, KVTransfer)
	}
	if p.Wide() {
		traits = append(traits, Wide)
	}
	return traits
}

// Without returns the point with a trait turned off.
func (p Point) Without(t Trait) Point {
	switch t {
	case KVOffload:
		p.KVOffloading, p.Backend, p.DRAMGB = "none", nil, 0
	case SpecDecoding:
		p.SpecDecoding = "none"
	}
	return p
}
