# AMD's files for SGLang.
framework: sglang-disagg
runner: mi355x
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 1, tp: 4, ep: 1, dp-attn: false},
    decode: {num-worker: 1, tp: 8, ep: 8, dp-attn: true}}]}]
amd-models: |
  M:
    base_flags: --kv-cache-dtype fp8
    dp_flags: --enable-dp-attention
    prefill: {no_dp: {cuda_graph_bs_range: 1-2}}
    decode: {dp: {cuda_graph_bs_range: 1-2}}
