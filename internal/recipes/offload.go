package recipes

import (
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// An offload says how a recipe serves one kv-offload-backend name.
type offload struct {
	yamlfile.Source
	Connector string `yaml:"connector,required"`
	// PerRank gives each GPU its own share of the budget.
	PerRank bool                `yaml:"per-rank"`
	Extra   yamlfile.Map[value] `yaml:"extra"`
	// Sidecar holds flags for the connector's own server.
	Sidecar yamlfile.Map[value] `yaml:"sidecar"`
	layer
}

// A connector adds what it needs to the plan, and fills in its part of
// --kv-transfer-config and of the extra config inside that.
type connector func(g *rendering, o *offload, config, extra *object)

var connectors = map[string]connector{
	"simple":  simpleConnector,
	"lmcache": lmcacheConnector,
}

// sizeSettings follow from the config's DRAM budget, and never from a recipe.
var sizeSettings = []string{"cpu_bytes_to_use", "cpu_bytes_to_use_per_rank", "--l1-size-gb"}

func (c *compiler) offload(o *offload) {
	if _, ok := connectors[o.Connector]; !ok {
		c.problems.Addf(o.At("connector"), "connector %q is not one of %s", o.Connector, strings.Join(slices.Sorted(maps.Keys(connectors)), ", "))
	}
	if c.file.Engine == "" {
		c.problems.Addf(o.Pos, "offload needs engine: vllm")
	}
	for _, e := range slices.Concat(o.Extra, o.Sidecar) {
		if slices.Contains(sizeSettings, e.Key) {
			c.problems.Addf(e.Pos, "%s is not a recipe's to set: it comes from the config's dram-utilization", e.Key)
		}
	}
	c.fields(o.Extra)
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
	g.failf(g.recipe.file.At("offload"), "the recipe does not support the offload backend %q; it supports %s", g.point.Backend.Name, strings.Join(supported, ", "))
	return nil
}

func (g *rendering) offload(o *offload) {
	if o == nil {
		return
	}
	var config, extra object
	connectors[o.Connector](g, o, &config, &extra)
	g.merge(&extra, o.Extra)
	config.set("kv_role", toDatum("kv_both"))
	config.set("kv_connector_extra_config", extra.datum())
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

func simpleConnector(g *rendering, o *offload, config, extra *object) {
	config.set("kv_connector", toDatum("SimpleCPUOffloadConnector"))
	if o.PerRank {
		extra.set("cpu_bytes_to_use_per_rank", toDatum(g.share(o, g.point.GPUs(), 1)))
	} else { // vLLM divides this figure among an engine's ranks itself
		extra.set("cpu_bytes_to_use", toDatum(g.share(o, g.engines(), 1)))
	}
	if string(g.flags.get("--no-enable-prefix-caching")) == "true" {
		g.failf(o.Pos, "the simple connector does nothing without prefix caching")
	}
}

const gib = 1 << 30

func lmcacheConnector(g *rendering, o *offload, config, extra *object) {
	config.set("kv_connector", toDatum("LMCacheMPConnector"))
	config.set("kv_connector_module_path", toDatum("lmcache.integration.vllm.lmcache_mp_connector"))
	if !o.PerRank {
		extra.set("lmcache.mp.port", toDatum(g.lmcacheServer(o, "lmcache", 1)))
		return
	}
	urls := make([]string, g.point.GPUs())
	for rank := range urls {
		urls[rank] = "tcp://127.0.0.1:" + g.lmcacheServer(o, "lmcache-"+toDatum(rank).String(), len(urls))
	}
	extra.set("lmcache.mp.server_urls", toDatum(strings.Join(urls, ",")))
}

// lmcacheServer adds one of several servers that share the budget, and returns its port.
func (g *rendering) lmcacheServer(o *offload, name string, servers int) string {
	port, httpPort, size := plan.NamedPort(name), plan.NamedPort(name+"-http"), g.share(o, servers, gib)
	flags := object{
		{"--host", toDatum("127.0.0.1")}, {"--port", toDatum(port)},
		{"--http-host", toDatum("127.0.0.1")}, {"--http-port", toDatum(httpPort)},
		{"--l1-size-gb", toDatum(size)}, // GiB, despite the name
	}
	g.merge(&flags, o.Sidecar)
	// A pool that does not fit in shm silently takes a path that crashes under
	// load, so it may use 90% at most. An empty name turns shm off.
	if string(flags.get("--shm-name")) != `""` {
		g.out.Needs.Shm += size * gib * 10 / 9
	}
	g.out.Sidecars = append(g.out.Sidecars, plan.Process{
		Name: name, Argv: append([]string{"lmcache", "server"}, flags.argv()...),
		Ready: plan.Readiness{URL: loopback(httpPort) + "/healthcheck", Timeout: plan.In(sidecarTimeout)},
	})
	return port
}
