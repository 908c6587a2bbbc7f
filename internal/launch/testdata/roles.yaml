# A recipe of ours with roles, whose two prefill workers share a host.
framework: dynamo-sglang
runner: h200
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 2, tp: 4, ep: 1, dp-attn: false},
    decode: {num-worker: 1, tp: 8, ep: 8, dp-attn: true}}]}]
recipe: |
  engine: sglang
  frontend: {kind: dynamo}
  roles:
    prefill: {}
    decode: {flags: {--max-running-requests: $(conc)}}
