# A small, ungated model on one GPU, for `orchestrator serve --local-agent`.
qwen3-0.6b-bf16-local-vllm:
  model: Qwen/Qwen3-0.6B
  model-prefix: qwen3
  precision: bf16
  framework: vllm
  image: the host's own vLLM
  runner: cluster:local
  multinode: false
  scenarios:
    agentic-coding:
      - search-space:
          - {tp: 1, kv-offloading: none, conc-list: [1, 4]}
