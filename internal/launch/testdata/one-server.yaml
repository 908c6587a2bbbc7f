# One server, between the KV store that it needs and the router that needs it.
framework: vllm
runner: h200
scenarios: |
  agentic-coding: [{dram-utilization: 0.5, search-space: [
    {tp: 4, ep: 4, dp-attn: true, kv-offloading: dram, kv-offload-backend: {name: mooncake}, conc-list: [8]}]}]
recipe: |
  engine: vllm
  flags: {--tool-call-parser: p, --reasoning-parser: p}
  offload: {mooncake: {connector: mooncake}}
