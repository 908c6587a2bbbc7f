# What the TensorRT-LLM recipes share.
env:
  MIMALLOC_PURGE_DELAY: 0
  NCCL_GRAPH_MIXING_SUPPORT: 0
  PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True
  TRTLLM_SERVER_DISABLE_GC: 1
  TRTLLM_WORKER_DISABLE_GC: 1
files:
  trtllm.yaml:
    print_iter_log: true
    cuda_graph_config: {enable_padding: true}
    kv_cache_config: {dtype: fp8, tokens_per_block: 128}
