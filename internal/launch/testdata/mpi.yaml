# TensorRT-LLM under MPI, with a host for the services, and frontends behind a proxy.
framework: dynamo-trt
runner: gb200
scenarios: |
  fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [{conc-list: [4, 8],
    prefill: {num-worker: 1, tp: 4, ep: 1, dp-attn: false, additional-settings: [CONFIG_FILE=recipes/r.yaml, SRT_SLURM_REF=main]},
    decode: {num-worker: 1, tp: 8, ep: 8, dp-attn: true}}]}]
srt-recipe: |
  model: {path: alias, container: alias}
  benchmark: {type: sa-bench, isl: 1024, osl: 1024, concurrencies: [4, 8]}
  dynamo: {install: false}
  resources: {gpu_type: gb200, prefill_nodes: 1, prefill_workers: 1, decode_nodes: 2, decode_workers: 1}
  infra: {etcd_nats_dedicated_node: true}
  backend:
    type: trtllm
    trtllm_config:
      prefill: {tensor_parallel_size: 4}
      decode: {tensor_parallel_size: 8, moe_expert_parallel_size: 8, enable_attention_dp: true}
