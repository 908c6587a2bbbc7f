# Kimi K2.6 on B300: what CPU offload and decode context parallelism each buy.
kimik2.5-fp4-b300-vllm-agentic-mtp:
  model: Kimi-K2.6-NVFP4
  model-prefix: kimik2.5
  precision: fp4
  framework: vllm
  image: vllm/vllm-openai:nightly-94c0ef300180f8fd1071d9cbe7270a8348155f94
  runner: cluster:b300-nv
  multinode: false
  scenarios:
    agentic-coding:
      - dram-utilization: 0.8
        search-space:
          - {tp: 8, spec-decoding: mtp, kv-offloading: none, conc-list: [1]}
          - {tp: 4, spec-decoding: mtp, kv-offloading: none, conc-list: [4, 8, 32]}
          - {tp: 4, spec-decoding: mtp, kv-offloading: dram, kv-offload-backend: {name: native}, conc-list: [8, 16, 32]}
          - {tp: 4, dcp-size: 4, spec-decoding: mtp, kv-offloading: none, conc-list: [32, 64, 128]}
          - {tp: 4, dcp-size: 4, spec-decoding: mtp, kv-offloading: dram, kv-offload-backend: {name: native}, conc-list: [64, 128]}
