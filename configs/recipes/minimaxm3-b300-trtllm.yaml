# MiniMax-M3 on B300 under TensorRT-LLM, with EAGLE3, after InferenceX's minimaxm3_fp4_b300_trt_mtp.sh.
# That script gives each rank a fixed host cache, up to 30% over the config's budget; this keeps to the budget.
match: {model-prefix: minimaxm3, precision: fp4, gpu: b300, framework: trt, scenario: agentic-coding, spec-decoding: mtp}
engine: trtllm
use: [trtllm, gsm8k]
require:
  - {that: "conc <= 20 || conc in [25, 30]", because: the CUDA graph sizes are tuned for those}
load: {corpus: semianalysisai/cc-traces-weka-062126}
env:
  ENROOT_ALLOW_DEV: "yes"
  HF_HUB_DISABLE_PROGRESS_BARS: 1
  PYTHONNOUSERSITE: 1
  TLLM_LOG_LEVEL: INFO
  TLLM_PROFILE_LOG_RANKS: all
  TQDM_DISABLE: 1
  TRTLLM_ENABLE_PDL: 1
  TRTLLM_SERVE_ENABLE_MSGSPEC: 1
  TRTLLM_TORCH_COMPILE_CONTEXT_ONLY: 1
flags:
  --chat_template: ${MODEL_PATH}/chat_template.jinja
files:
  trtllm.yaml:
    trust_remote_code: true
    reasoning_parser: minimax_m3
    max_seq_len: 1048576
    max_num_tokens: 16384
    max_batch_size: $(conc)
    enable_chunked_prefill: true
    enable_autotuner: true
    stream_interval: 20
    num_postprocess_workers: 8
    scheduler_config: {capacity_scheduler_policy: MAX_UTILIZATION}
    cuda_graph_config: {batch_sizes: $(1..conc)}
    torch_compile_config:
      enable_fullgraph: true
      enable_inductor: false
      enable_piecewise_cuda_graph: true
      enable_userbuffers: true
      capture_num_tokens: [1, 512, 1024, 2048]
      max_num_streams: 3
    moe_config: {backend: TRTLLM, use_low_precision_moe_combine: true}
    sparse_attention_config:
      algorithm: minimax_m3
      implementation: msa
      indexer_kv_dtype: fp8
      sparse_disable_index_value: true
      fuse_qkv_index_projection: true
    kv_cache_config:
      free_gpu_memory_fraction: 0.94
      enable_block_reuse: true
      block_reuse_policy: per_conversation
      use_kv_cache_manager_v2: true
      event_buffer_max_size: 0
speculation: {method: Eagle3, draft: Inferact/MiniMax-M3-EAGLE3-GQA, stage-draft: true, tokens: 3, curve: minimax-m3-eagle3-gqa}
offload:
  native: {connector: host-cache}
when:
  - if: conc == 25
    files: {trtllm.yaml: {cuda_graph_config: {batch_sizes: "$(concat(1..15, steps(17, 25, 2)))"}}}
  - if: conc == 30
    files: {trtllm.yaml: {cuda_graph_config: {batch_sizes: "$(concat(1..12, steps(14, 24, 2), [27, 30]))"}}}
waive:
  parsers-missing: InferenceX names no tool parser, so none is known to work with this image
