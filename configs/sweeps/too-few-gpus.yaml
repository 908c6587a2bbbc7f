# A mistake, on purpose: the weights do not fit on one GPU, so every point runs
# out of memory on every node. The demo shows it blocked as a config fault.
kimik2.5-fp4-b300-vllm-agentic-mtp-tp1:
  model: Kimi-K2.6-NVFP4
  model-prefix: kimik2.5
  precision: fp4
  framework: vllm
  image: vllm/vllm-openai:nightly-94c0ef300180f8fd1071d9cbe7270a8348155f94
  runner: cluster:b300-nv
  multinode: false
  scenarios:
    agentic-coding:
      - search-space:
          - {tp: 1, spec-decoding: mtp, kv-offloading: none, conc-start: 1, conc-end: 128}
