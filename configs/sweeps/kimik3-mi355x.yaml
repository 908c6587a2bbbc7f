# Kimi K3 on MI355X: vLLM's own CPU offload, LMCache, and neither.
kimik3-fp4-mi355x-vllm-agentic-mtp: &kimik3
  model: moonshotai/Kimi-K3
  model-prefix: kimik3
  precision: fp4
  framework: vllm
  image: vllm/vllm-openai-rocm:nightly-ac7509e2b1db40fec2f03dde1ed4e9dfdc2338c9
  runner: cluster:mi355x-amds
  multinode: false
  scenarios:
    agentic-coding:
      - dram-utilization: 0.5
        search-space:
          - {tp: 8, spec-decoding: mtp, kv-offloading: dram, kv-offload-backend: {name: vllm-simple}, conc-list: [1, 4, 8, 10, 12, 14, 16, 20]}

kimik3-fp4-mi355x-vllm-agentic-mtp-lmcache:
  <<: *kimik3
  scenarios:
    agentic-coding:
      - dram-utilization: 0.6
        search-space:
          - {tp: 8, spec-decoding: mtp, kv-offloading: dram, kv-offload-backend: {name: lmcache, version: 0.5.4rc4}, conc-list: [4, 8, 10, 12, 16]}

kimik3-fp4-mi355x-vllm-agentic-mtp-nokv:
  <<: *kimik3
  scenarios:
    agentic-coding:
      - search-space:
          - {tp: 8, spec-decoding: mtp, kv-offloading: none, conc-list: [1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 18, 20]}
