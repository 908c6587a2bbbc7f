# A data-parallel vLLM worker with a process for each host.
framework: dynamo-vllm
runner: h200
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 1, tp: 4, ep: 4, dp-attn: true, additional-settings: [CONFIG_FILE=recipes/r.yaml, SRT_SLURM_REF=main]},
    decode: {num-worker: 0, tp: 4, ep: 1, dp-attn: false}}]}]
srt-recipe: |
  model: {path: alias, container: alias}
  benchmark: {type: sa-bench, isl: 1024, osl: 1024, concurrencies: [4, 8]}
  dynamo: {install: false}
  resources: {gpus_per_node: 2, agg_nodes: 2, agg_workers: 1}
  frontend: {enable_multiple_frontends: false}
  backend:
    type: vllm
    dp_launch_mode: per_node
    vllm_config: {aggregated: {data-parallel-size: 4, enable-expert-parallel: true}}
