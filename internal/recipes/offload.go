package recipes

import (
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// A config's DRAM budget is in decimal GB, and most engines want GiB.
const (
	gb  = 1_000_000_000
	gib = 1 << 30
)

// An offload says how a recipe serves one kv-offload-backend name.
type offload struct {
	yamlfile.Source
	// Connector is one of the engine's. A recipe with its own command has none.
	Connector string `yaml:"connector"`
	// PerRank gives each GPU its own share of the budget.
	PerRank bool                `yaml:"per-rank"`
	Extra   yamlfile.Map[value] `yaml:"extra"`
	// Config holds further keys of --kv-transfer-config itself.
	Config yamlfile.Map[value] `yaml:"config"`
	// Sidecar holds flags for the connector's own server, and Store the keys of Mooncake's file.
	Sidecar yamlfile.Map[value] `yaml:"sidecar"`
	Store   yamlfile.Map[value] `yaml:"store"`
	// BlockSizes are those of the model's KV groups, which LMCache's chunks must be a multiple of.
	BlockSizes []int `yaml:"block-sizes"`
	// SizeGB replaces HiCache's size, for a model whose other pools come on top of it.
	SizeGB *value `yaml:"size-gb"`
	// Waive turns lint rules off for this backend only.
	Waive yamlfile.Map[string] `yaml:"waive"`
	layer
}

// A connector is one way to offload KV.
type connector struct {
	// reads lists those of connectorSettings that it uses. Any other would do nothing.
	reads []string
	// connect adds what it needs to the plan.
	connect func(g *rendering, o *offload)
}

var connectorSettings = []string{"per-rank", "extra", "config", "sidecar", "store", "block-sizes", "size-gb"}

// sizeSettings follow from the config's DRAM budget, and never from a recipe.
var sizeSettings = []string{"cpu_bytes_to_use", "cpu_bytes_to_use_per_rank", "--l1-size-gb", "global_segment_size"}

func (c *compiler) offload(o *offload) {
	if !c.engineInDoubt {
		c.connector(o)
	}
	for _, setting := range slices.Concat(o.Extra, o.Sidecar, o.Store) {
		if slices.Contains(sizeSettings, setting.Key) {
			c.problems.Addf(setting.Pos, "%s is not a recipe's to set: it comes from the config's dram-utilization", setting.Key)
		}
	}
	c.fields(slices.Concat(o.Extra, o.Config, o.Store))
	c.value(o.SizeGB)
	c.flags(o.Sidecar)
	c.waivers(o.Waive)
	c.layer(o.Pos, &o.layer)
}

func (c *compiler) connector(o *offload) {
	if kind, ok := c.engine.connectors[o.Connector]; ok {
		for _, setting := range connectorSettings {
			if o.Has(setting) && !slices.Contains(kind.reads, setting) {
				c.problems.Addf(o.At(setting), "dead-setting: connector %q does not read %s; remove it", o.Connector, setting)
			}
		}
		return
	}
	var owners []string
	for _, name := range slices.Sorted(maps.Keys(engines)) {
		if _, ok := engines[name].connectors[o.Connector]; ok {
			owners = append(owners, name)
		}
	}
	switch {
	case owners != nil:
		c.problems.Addf(o.Pos, "connector %s needs engine: %s", o.Connector, strings.Join(owners, " or "))
	case c.engine == scriptEngine:
		c.problems.Addf(o.Pos, "dead-setting: a script sets up its own offload")
	case c.engine == commandEngine:
		c.problems.Addf(o.At("connector"), "a recipe with its own command has no connector; pass $(offload_bytes) in its flags")
	default:
		c.problems.Addf(o.At("connector"), "connector %q is not one of %s", o.Connector, listKeys(c.engine.connectors))
	}
}

// findBackend returns the point's offload section, or nil if the point does not offload.
func (g *rendering) findBackend() *offload {
	if g.point.Backend == nil {
		return nil
	}
	supported := []string{"none"}
	for _, part := range slices.Backward(g.recipe.parts) {
		if o, ok := part.Offload.Get(g.point.Backend.Name); ok {
			return &o
		}
		supported = append(supported, part.Offload.Keys()...)
	}
	g.failf(g.recipe.file.At("offload"), "backend-ignored: the recipe does not support the offload backend %q; it supports %s",
		g.point.Backend.Name, strings.Join(supported, ", "))
	return nil
}

// share divides the budget, which is for the whole job, and floors it to a
// unit, so that the parts never add up to more than the budget.
func (g *rendering) share(o *offload, parts int, unit int64) int64 {
	units := int64(g.point.DRAMGB) * gb / int64(parts) / unit
	if units <= 0 {
		g.failf(o.Pos, "a DRAM budget of %d GB leaves nothing to offload to", g.point.DRAMGB)
	}
	return units
}
