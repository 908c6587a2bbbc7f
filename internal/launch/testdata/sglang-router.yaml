# A decode worker that spans two hosts, behind SGLang's router.
framework: sglang
runner: h200
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 1, tp: 8, ep: 1, dp-attn: false, additional-settings: [CONFIG_FILE=recipes/r.yaml, SRT_SLURM_REF=main]},
    decode: {num-worker: 1, tp: 16, ep: 1, dp-attn: false}}]}]
srt-recipe: |
  model: {path: alias, container: alias}
  benchmark: {type: sa-bench, isl: 1024, osl: 1024, concurrencies: [4, 8]}
  dynamo: {install: false}
  resources: {gpus_per_node: 8, prefill_nodes: 1, prefill_workers: 1, decode_nodes: 2, decode_workers: 1}
  frontend: {type: sglang, enable_multiple_frontends: false}
  backend: {sglang_config: {prefill: {tp-size: 8}, decode: {tp-size: 16}}}
