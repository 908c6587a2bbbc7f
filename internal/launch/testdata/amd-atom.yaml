# AMD's files for ATOM.
framework: atom-disagg
runner: mi355x
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 1, tp: 8, ep: 1, dp-attn: false},
    decode: {num-worker: 1, tp: 8, ep: 1, dp-attn: true}}]}]
amd-models: |
  M: {env: A=1, tp_dp_flags: --enable-dp-attention}
