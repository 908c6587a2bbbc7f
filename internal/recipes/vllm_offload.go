package recipes

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

var vllmConnectors = map[string]connector{
	"simple":     {reads: []string{"per-rank", "extra", "config"}, connect: connectSimple},
	"offloading": {connect: connectOffloading},
	"lmcache":    {reads: []string{"per-rank", "extra", "config", "sidecar", "block-sizes"}, connect: connectLMCache},
	"mooncake":   {reads: []string{"extra", "config", "sidecar", "store"}, connect: connectMooncake},
}

// setKVTransfer sets --kv-transfer-config from a connector's own keys and extra keys, and then the recipe's.
func setKVTransfer(g *rendering, o *offload, config, extra object) {
	config.set("kv_role", toDatum("kv_both"))
	g.merge(&config, o.Config)
	g.merge(&extra, o.Extra)
	if len(extra) > 0 {
		config.set("kv_connector_extra_config", extra.datum())
	}
	g.flags.set("--kv-transfer-config", config.datum())
}

func connectSimple(g *rendering, o *offload) {
	var extra object
	if o.PerRank {
		extra.set("cpu_bytes_to_use_per_rank", toDatum(g.share(o, g.point.GPUs(), 1)))
	} else { // vLLM divides this figure among an engine's ranks itself
		extra.set("cpu_bytes_to_use", toDatum(g.share(o, vllmReplicas(g.point), 1)))
	}
	if g.flags.isSet("--no-enable-prefix-caching") {
		g.report(o.Pos, "engine-constraints",
			"the simple connector does nothing without prefix caching; remove --no-enable-prefix-caching")
	}
	lazy, _ := o.Extra.Get("lazy_offload")
	if string(g.datum(&lazy)) == `"false"` {
		g.report(lazy.pos, "engine-constraints", `vLLM reads the string "false" as true; remove the quotes`)
	}
	setKVTransfer(g, o, object{{"kv_connector", toDatum("SimpleCPUOffloadConnector")}}, extra)
}

// connectOffloading uses vLLM's shorthand, whose size is GiB for a whole engine.
func connectOffloading(g *rendering, o *offload) {
	g.flags.set("--kv-offloading-backend", toDatum("native"))
	g.flags.set("--kv-offloading-size", toDatum(g.share(o, vllmReplicas(g.point), gib)))
}

// reserveOffloadingPool asks for room in /dev/shm, where each engine of the offloading connector keeps its
// whole pool. It runs once the environment is final, since a variable turns the shorthand into the simple connector.
func reserveOffloadingPool(g *rendering) {
	size, err := strconv.ParseInt(g.flags.get("--kv-offloading-size").String(), 10, 64)
	if err != nil {
		return // the point does not use the shorthand
	}
	simple := g.variable("VLLM_USE_SIMPLE_KV_OFFLOAD")
	if (simple == "" || simple == "0") && !g.waived("shm-fit") {
		g.out.Needs.Shm += size * gib * int64(vllmReplicas(g.point))
	}
}

// mooncakeSettle is how long the master, which has no health check, must stay up.
const mooncakeSettle = 2 * time.Second

func connectMooncake(g *rendering, o *offload) {
	const file = "mooncake_config.json"
	port := plan.NamedPort("mooncake")
	segment := fmt.Sprint(g.share(o, g.point.GPUs(), gib), "GB") // GiB, despite the suffix
	store := object{
		{"mode", toDatum("embedded")},
		{"metadata_server", toDatum("P2PHANDSHAKE")},
		{"master_server_address", toDatum(loopbackHost + ":" + port)},
		{"global_segment_size", toDatum(segment)},
	}
	g.merge(&store, o.Store)
	g.files.set(file, store.datum())
	g.env.set("MOONCAKE_CONFIG_PATH", toDatum(plan.ResultDir+"/"+file))

	flags := object{{"--port", toDatum(port)}}
	g.merge(&flags, o.Sidecar)
	g.sidecars = append(g.sidecars, plan.Process{
		Role:  job.RoleSidecar,
		Name:  "mooncake_master",
		Argv:  commandLine([]string{"mooncake_master"}, flags),
		Ready: []plan.Check{{Kind: plan.CheckAlive, Timeout: plan.In(mooncakeSettle)}},
	})
	setKVTransfer(g, o, object{{"kv_connector", toDatum("MooncakeStoreConnector")}}, nil)
}

func connectLMCache(g *rendering, o *offload) {
	var extra object
	if o.PerRank {
		urls := make([]string, g.point.GPUs())
		for rank := range urls {
			port := addLMCacheServer(g, o, fmt.Sprint("lmcache-", rank), len(urls))
			urls[rank] = "tcp://" + loopbackHost + ":" + port
		}
		extra.set("lmcache.mp.server_urls", toDatum(strings.Join(urls, ",")))
	} else {
		port := addLMCacheServer(g, o, "lmcache", 1)
		extra.set("lmcache.mp.port", toDatum(port))
	}
	config := object{
		{"kv_connector", toDatum("LMCacheMPConnector")},
		{"kv_connector_module_path", toDatum("lmcache.integration.vllm.lmcache_mp_connector")},
	}
	setKVTransfer(g, o, config, extra)
}

// addLMCacheServer adds one of several servers that share the budget, and returns its port.
func addLMCacheServer(g *rendering, o *offload, name string, servers int) string {
	port := plan.NamedPort(name)
	httpPort := plan.NamedPort(name + "-http")
	size := g.share(o, servers, gib)
	flags := object{
		{"--host", toDatum(loopbackHost)},
		{"--port", toDatum(port)},
		{"--http-host", toDatum(loopbackHost)},
		{"--http-port", toDatum(httpPort)},
		{"--l1-size-gb", toDatum(size)}, // GiB, despite the name
	}
	g.merge(&flags, o.Sidecar)
	// A pool that does not fit in shm silently takes a path that crashes under
	// load, so it may use 90% at most. An empty name turns shm off.
	if string(flags.get("--shm-name")) != `""` && !g.waived("shm-fit") {
		g.out.Needs.Shm += size * gib * 10 / 9
	}
	lintLMCache(g, o, flags)
	g.sidecars = append(g.sidecars, plan.Process{
		Role:  job.RoleSidecar,
		Name:  name,
		Argv:  commandLine([]string{"lmcache", "server"}, flags),
		Ready: answers(loopback(httpPort)+"/healthcheck", sidecarTimeout),
	})
	return port
}

const defaultLMCacheChunk = 256 // tokens

func lintLMCache(g *rendering, o *offload, flags object) {
	if flags.get("--l1-read-ttl-seconds") == nil {
		g.report(o.At("sidecar"), "read-ttl",
			"LMCache's read locks expire after 300 s, which a long queue outlasts; set --l1-read-ttl-seconds")
	}
	chunk, err := strconv.Atoi(flags.get("--chunk-size").String())
	if err != nil {
		chunk = defaultLMCacheChunk
	}
	engineBlock, _ := strconv.Atoi(g.flags.get("--block-size").String()) // 0 if the recipe sets none
	for _, block := range append([]int{engineBlock}, o.BlockSizes...) {
		if block > 0 && chunk%block != 0 {
			g.report(o.At("sidecar"), "chunk-multiple",
				"a chunk of %d tokens is not a multiple of the block size %d; change --chunk-size", chunk, block)
		}
	}
}
