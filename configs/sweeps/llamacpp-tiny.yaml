# A real server with no GPU: llama.cpp and a tiny random model. docs/testing.md
# has the steps.
tiny-f32-cpu-llamacpp:
  model: tiny.gguf
  model-prefix: tiny
  precision: f32
  framework: llama.cpp
  image: llama.cpp
  runner: cluster:cpu
  multinode: false
  scenarios:
    agentic-coding:
      - search-space:
          - {tp: 1, kv-offloading: none, conc-list: [1]}
