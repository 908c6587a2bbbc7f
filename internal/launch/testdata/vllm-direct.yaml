# One vLLM worker on two hosts, which takes the requests itself.
framework: vllm
runner: h200
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 1, tp: 16, ep: 1, dp-attn: false, additional-settings: [CONFIG_FILE=recipes/r.yaml, SRT_SLURM_REF=main]},
    decode: {num-worker: 0, tp: 16, ep: 1, dp-attn: false}}]}]
srt-recipe: |
  model: {path: alias, container: alias}
  benchmark: {type: sa-bench, isl: 1024, osl: 1024, concurrencies: [4, 8]}
  dynamo: {install: false}
  resources: {gpus_per_node: 8, agg_nodes: 2, agg_workers: 1}
  frontend: {type: vllm}
  backend: {type: vllm, connector: null, vllm_config: {aggregated: {tensor-parallel-size: 16}}}
