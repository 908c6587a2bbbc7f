# One of InferenceX's scripts, which starts its own server.
framework: vllm
runner: h200
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    tp: 2}]}]
recipe: |
  engine: script
