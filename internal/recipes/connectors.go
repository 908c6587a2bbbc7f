package recipes

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/plan"
)

const gib = 1 << 30

func simpleConnector(g *rendering, o *offload, config, extra *object) {
	config.set("kv_connector", toDatum("SimpleCPUOffloadConnector"))
	if o.PerRank {
		extra.set("cpu_bytes_to_use_per_rank", toDatum(g.share(o, g.point.GPUs(), 1)))
	} else { // vLLM divides this figure among an engine's ranks itself
		extra.set("cpu_bytes_to_use", toDatum(g.share(o, g.engines(), 1)))
	}
	if g.flags.isSet("--no-enable-prefix-caching") {
		g.report(o.Pos, "engine-constraints", "the simple connector does nothing without prefix caching; remove --no-enable-prefix-caching")
	}
	if lazy, _ := o.Extra.Get("lazy_offload"); string(g.datum(&lazy)) == `"false"` {
		g.report(lazy.pos, "engine-constraints", `vLLM reads the string "false" as true; remove the quotes`)
	}
}

// offloadingConnector uses vLLM's shorthand, whose size is GiB for a whole engine.
func offloadingConnector(g *rendering, o *offload, _, _ *object) {
	g.flags.set("--kv-offloading-backend", toDatum("native"))
	g.flags.set("--kv-offloading-size", toDatum(g.share(o, g.engines(), gib)))
}

func hicacheConnector(g *rendering, o *offload, _, _ *object) {
	size := g.share(o, g.point.GPUs(), 1e9)
	if own := int64(g.count(o.SizeGB)); o.SizeGB != nil && (own < 1 || own > size) {
		g.failf(o.SizeGB.pos, "gb-as-gib: %d GB for each rank is not within the budget of %d", own, size)
	} else if o.SizeGB != nil {
		size = own
	}
	g.flags.set("--enable-hierarchical-cache", toDatum(true))
	g.flags.set("--hicache-size", toDatum(size))
}

// mooncakeSettle is how long the master, which has no health check, must stay up.
const mooncakeSettle = 2 * time.Second

func mooncakeConnector(g *rendering, o *offload, config, _ *object) {
	const file = "mooncake_config.json"
	port := plan.NamedPort("mooncake")
	config.set("kv_connector", toDatum("MooncakeStoreConnector"))
	store := object{
		{"mode", toDatum("embedded")}, {"metadata_server", toDatum("P2PHANDSHAKE")}, {"master_server_address", toDatum("127.0.0.1:" + port)},
		{"global_segment_size", toDatum(fmt.Sprint(g.share(o, g.point.GPUs(), gib), "GB"))}, // GiB, despite the suffix
	}
	g.merge(&store, o.Store)
	g.out.Files[file] = string(store.datum())
	g.env.set("MOONCAKE_CONFIG_PATH", toDatum(plan.ResultDir+"/"+file))

	flags := object{{"--port", toDatum(port)}}
	g.merge(&flags, o.Sidecar)
	g.out.Sidecars = append(g.out.Sidecars, plan.Process{
		Name: "mooncake_master", Argv: append([]string{"mooncake_master"}, flags.argv()...), Ready: plan.Readiness{Timeout: plan.In(mooncakeSettle)},
	})
}

func lmcacheConnector(g *rendering, o *offload, config, extra *object) {
	config.set("kv_connector", toDatum("LMCacheMPConnector"))
	config.set("kv_connector_module_path", toDatum("lmcache.integration.vllm.lmcache_mp_connector"))
	if !o.PerRank {
		extra.set("lmcache.mp.port", toDatum(g.lmcacheServer(o, "lmcache", 1)))
		return
	}
	urls := make([]string, g.point.GPUs())
	for rank := range urls {
		urls[rank] = "tcp://127.0.0.1:" + g.lmcacheServer(o, fmt.Sprint("lmcache-", rank), len(urls))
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
	if string(flags.get("--shm-name")) != `""` && !g.waived("shm-fit") {
		g.out.Needs.Shm += size * gib * 10 / 9
	}
	if flags.get("--l1-read-ttl-seconds") == nil {
		g.report(o.At("sidecar"), "read-ttl", "LMCache's read locks expire after 300 s, which a long queue outlasts; set --l1-read-ttl-seconds")
	}
	chunk, err := strconv.Atoi(flags.get("--chunk-size").String())
	if err != nil {
		chunk = 256
	}
	block, _ := strconv.Atoi(g.flags.get("--block-size").String())
	for _, block := range append([]int{block}, o.BlockSizes...) {
		if block > 0 && chunk%block != 0 {
			g.report(o.At("sidecar"), "chunk-multiple", "a chunk of %d tokens is not a multiple of the block size %d; change --chunk-size", chunk, block)
		}
	}
	g.out.Sidecars = append(g.out.Sidecars, plan.Process{
		Name: name, Argv: append([]string{"lmcache", "server"}, flags.argv()...),
		Ready: plan.Readiness{URL: loopback(httpPort) + "/healthcheck", Timeout: plan.In(sidecarTimeout)},
	})
	return port
}
