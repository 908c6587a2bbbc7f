# Kimi K3 on MI355X, with DSpark. The recipe sets seqs, the most sequences in a batch.
require:
  - {that: tp == 8, because: the weights need all eight GPUs}
load: {corpus: semianalysisai/cc-traces-weka-062126}
env:
  AITER_BF16_FP8_MOE_BOUND: 0
  PYTHONNOUSERSITE: 1
  SAFETENSORS_FAST_GPU: 1
  VLLM_ENGINE_READY_TIMEOUT_S: 7200
  VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS: 1200
  VLLM_ROCM_AITER_MLA_ASM_PADDING: asm
  VLLM_ROCM_USE_AITER: 1
  VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4: 1
  VLLM_USE_BREAKABLE_CUDAGRAPH: 0
flags:
  --trust-remote-code: true
  --language-model-only: true
  --load-format: fastsafetensors
  --moe-backend: auto
  --enable-auto-tool-choice: true
  --tool-call-parser: kimi_k3
  --reasoning-parser: kimi_k3
  --kv-cache-dtype: fp8
  --enable-prefix-caching: true
  --gpu-memory-utilization: 0.9
  --max-model-len: 1048576
  --max-num-seqs: $(seqs)
  --compilation-config:
    mode: 3
    cudagraph_mode: FULL_AND_PIECEWISE
    custom_ops: [+fused_rms_norm_gated]
    max_cudagraph_capture_size: $(3 * seqs)
    cudagraph_capture_sizes: $(1..3 * seqs)
speculation:
  method: dspark
  draft: Inferact/Kimi-K3-DSpark
  tokens: 2
  curve: kimi-k3-dspark
  verify: block
  extra: {attention_backend: TRITON_MLA, kv_cache_dtype: auto, draft_sample_method: probabilistic}
offload:
  vllm-simple:
    connector: simple
    per-rank: true
    extra: {lazy_offload: false}
    env: {PYTHONHASHSEED: 42}
