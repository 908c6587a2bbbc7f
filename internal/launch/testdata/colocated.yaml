# Prefill and decode on one host, with all their services on loopback.
framework: dynamo-vllm
runner: h200
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 1, tp: 2, ep: 1, dp-attn: false, additional-settings: [CONFIG_FILE=recipes/r.yaml, SRT_SLURM_REF=main]},
    decode: {num-worker: 1, tp: 4, ep: 1, dp-attn: false}}]}]
srt-recipe: |
  model: {path: alias, container: alias}
  benchmark: {type: sa-bench, isl: 1024, osl: 1024, concurrencies: [4, 8]}
  dynamo: {install: false}
  resources: {gpus_per_node: 8, prefill_nodes: 1, prefill_workers: 1, gpus_per_prefill: 2, decode_nodes: 1, decode_workers: 1, gpus_per_decode: 4}
  backend:
    type: vllm
    allow_prefill_decode_colocation: true
    kv_events_config: true
    mooncake_kv_store: {store_config: {protocol: tcp}}
    vllm_config: {prefill: {tensor-parallel-size: 2}, decode: {tensor-parallel-size: 4}}
