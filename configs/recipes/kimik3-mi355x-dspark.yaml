# Kimi K3 on MI355X, with DSpark.
match: {model-prefix: kimik3, precision: fp4, gpu: mi355x, framework: vllm, scenario: agentic-coding, spec-decoding: mtp}
engine: vllm
use: [rocm]
require:
  - {that: tp == 8, because: the weights need all eight GPUs}
vars:
  k: 2
  seqs: $(2 * conc)
  graphs: $(seqs * (k + 1))
patches: [kimik3-mi355x.patch]
timeouts: {ready: 2h, stall: 20m}
replay: {corpus: semianalysisai/cc-traces-weka-062126}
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
  --no-async-scheduling: true
  --attention-config: {mla_prefill_backend: ROCM_AITER_FA}
  --compilation-config:
    mode: 3
    cudagraph_mode: FULL_AND_PIECEWISE
    custom_ops: [+fused_rms_norm_gated]
    max_cudagraph_capture_size: $(graphs)
    cudagraph_capture_sizes: $(1..graphs)
speculation:
  method: dspark
  draft: Inferact/Kimi-K3-DSpark
  tokens: $(k)
  curve: kimi-k3-dspark
  verify: block
  extra: {attention_backend: TRITON_MLA, kv_cache_dtype: auto, draft_sample_method: probabilistic}
offload:
  vllm-simple:
    connector: simple
    per-rank: true
    extra: {lazy_offload: false}
    env: {PYTHONHASHSEED: 42}
  lmcache:
    connector: lmcache
    require:
      - {that: offload_version != "", because: LMCache is installed at the config's version}
    install:
      - pip: [sortedcontainers==2.4.0, opentelemetry-exporter-prometheus==0.61b0, cupy-rocm-7-0==14.1.1, lmcache==$(offload_version)]
        options: [--no-cache-dir, --no-deps, --find-links, "https://github.com/LMCache/LMCache/releases/expanded_assets/v$(offload_version)-rocm"]
    imports: [cupy, lmcache.integration.vllm.lmcache_mp_connector, opentelemetry.exporter.prometheus]
    extra: {lmcache.mp.mq_timeout: 6000.0}
    sidecar:
      --chunk-size: 3072 # a multiple of both KV groups' block sizes, 1536 and 3072
      --separate-object-groups: true
      --l1-init-size-gb: 10
      --max-cpu-workers: 8
      --max-gpu-workers: 1
      --eviction-policy: LRU
      --supported-transfer-mode: lmcache_driven
      --enable-extra-logging: true
      --extra-logging-interval: 30
      --shm-name: "" # the pool is larger than /dev/shm
