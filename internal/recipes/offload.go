package recipes

import (
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// An offload says how a recipe serves one kv-offload-backend name.
type offload struct {
	yamlfile.Source
	Connector string `yaml:"connector,required"`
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
	layer
}

// A connector is one way to offload KV.
type connector struct {
	engine string
	// reads lists the settings that it uses. Any other would do nothing.
	reads []string
	// connect adds what it needs to the plan, and fills in its part of
	// --kv-transfer-config and of the extra config inside that.
	connect func(g *rendering, o *offload, config, extra *object)
}

var connectors = map[string]connector{
	"simple":     {vllm, []string{"per-rank", "extra", "config"}, simpleConnector},
	"offloading": {vllm, nil, offloadingConnector},
	"lmcache":    {vllm, []string{"per-rank", "extra", "config", "sidecar", "block-sizes"}, lmcacheConnector},
	"mooncake":   {vllm, []string{"extra", "config", "sidecar", "store"}, mooncakeConnector},
	"hicache":    {sglang, []string{"size-gb"}, hicacheConnector},
}

// sizeSettings follow from the config's DRAM budget, and never from a recipe.
var sizeSettings = []string{"cpu_bytes_to_use", "cpu_bytes_to_use_per_rank", "--l1-size-gb", "global_segment_size"}

func (c *compiler) offload(o *offload) {
	kind, ok := connectors[o.Connector]
	if !ok {
		c.problems.Addf(o.At("connector"), "connector %q is not one of %s", o.Connector, strings.Join(slices.Sorted(maps.Keys(connectors)), ", "))
	} else if c.file.Engine != kind.engine {
		c.problems.Addf(o.Pos, "connector %s needs engine: %s", o.Connector, kind.engine)
	}
	for _, setting := range []string{"per-rank", "extra", "config", "sidecar", "store", "block-sizes", "size-gb"} {
		if ok && o.Has(setting) && !slices.Contains(kind.reads, setting) {
			c.problems.Addf(o.At(setting), "dead-setting: connector %s does not read %s; remove it", o.Connector, setting)
		}
	}
	for _, e := range slices.Concat(o.Extra, o.Sidecar, o.Store) {
		if slices.Contains(sizeSettings, e.Key) {
			c.problems.Addf(e.Pos, "%s is not a recipe's to set: it comes from the config's dram-utilization", e.Key)
		}
	}
	c.fields(slices.Concat(o.Extra, o.Config, o.Store))
	c.value(o.SizeGB)
	c.flags(o.Sidecar)
	c.layer(o.Pos, &o.layer)
}

// backend finds the point's offload section and applies its settings.
func (g *rendering) backend() *offload {
	if g.point.Backend == nil {
		return nil
	}
	supported := []string{"none"}
	for _, part := range slices.Backward(g.recipe.parts) {
		if o, ok := part.Offload.Get(g.point.Backend.Name); ok {
			g.apply(&o.layer)
			return &o
		}
		supported = append(supported, part.Offload.Keys()...)
	}
	g.failf(g.recipe.file.At("offload"), "backend-ignored: the recipe does not support the offload backend %q; it supports %s", g.point.Backend.Name, strings.Join(supported, ", "))
	return nil
}

func (g *rendering) offload(o *offload) {
	if o == nil {
		return
	}
	var config, extra object
	if connectors[o.Connector].connect(g, o, &config, &extra); config == nil {
		return
	}
	config.set("kv_role", toDatum("kv_both"))
	g.merge(&config, o.Config)
	if g.merge(&extra, o.Extra); len(extra) > 0 {
		config.set("kv_connector_extra_config", extra.datum())
	}
	g.flags.set("--kv-transfer-config", config.datum())
}

// share divides the budget, which is decimal GB for the whole job, and floors
// it to a unit, so that the parts never add up to more than the budget.
func (g *rendering) share(o *offload, parts int, unit int64) int64 {
	n := g.out.Needs.DRAM / int64(parts) / unit
	if n <= 0 {
		g.failf(o.Pos, "a DRAM budget of %d GB leaves nothing to offload to", g.point.DRAMGB)
	}
	return n
}
