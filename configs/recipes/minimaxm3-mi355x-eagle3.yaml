# MiniMax-M3 on MI355X.
match: {model-prefix: minimaxm3, precision: fp4, gpu: mi355x, framework: vllm, scenario: agentic-coding, spec-decoding: mtp}
engine: vllm
use: [rocm, minimaxm3, gsm8k]
timeouts: {stall: 30m}
load: {chat-template: true}
env:
  VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS: 1800
  VLLM_ROCM_QUICK_REDUCE_CAST_BF16_TO_FP16: 0
  VLLM_ROCM_QUICK_REDUCE_QUANTIZATION: INT4
  VLLM_ROCM_QUICK_REDUCE_QUANTIZATION_MIN_SIZE_KB: 256
  VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT: "$(tp == 4 ? 1 : 0)"
  VLLM_ROCM_USE_AITER: 1
  VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: 1
  VLLM_ROCM_USE_AITER_MOE: 1
  VLLM_USE_BREAKABLE_CUDAGRAPH: 0
flags:
  --attention-backend: TRITON_ATTN
  --moe-backend: aiter
  --enable-chunked-prefill: true
  --gpu-memory-utilization: 0.85
  --max-num-seqs: $(2 * conc)
  --max-num-batched-tokens: 32768
  --hf-overrides: {text_config: {use_index_cache: true, index_topk_freq: 4}}
speculation: {cache-draft: true, extra: {attention_backend: TRITON_ATTN}}
offload:
  lmcache:
    connector: lmcache
    per-rank: true
    require:
      - {that: offload_version != "", because: LMCache is installed at the config's version}
    install:
      - pip: [sortedcontainers==2.4.0, opentelemetry-exporter-prometheus==0.61b0, cupy-rocm-7-0==14.1.1, lmcache==$(offload_version)]
        options: [--no-cache-dir, --no-deps, --find-links, "https://github.com/LMCache/LMCache/releases/expanded_assets/v$(offload_version)-rocm"]
    imports: [cupy, lmcache.integration.vllm.lmcache_mp_connector, opentelemetry.exporter.prometheus]
    extra: {lmcache.mp.mq_timeout: 6000.0}
    sidecar: {--l1-init-size-gb: 10, --l1-read-ttl-seconds: 7200, --chunk-size: 256, --max-workers: 2, --eviction-policy: LRU,
      --supported-transfer-mode: lmcache_driven}
