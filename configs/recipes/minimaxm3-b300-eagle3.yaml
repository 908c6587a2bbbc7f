# MiniMax-M3 on B300.
match: {model-prefix: minimaxm3, precision: fp4, gpu: b300, framework: vllm, scenario: agentic-coding, spec-decoding: mtp}
engine: vllm
use: [minimaxm3, gsm8k]
env:
  VLLM_FLASHINFER_ALLREDUCE_BACKEND: trtllm
  VLLM_FLOAT32_MATMUL_PRECISION: high
flags:
  --no-enable-flashinfer-autotune: true
  --gpu-memory-utilization: 0.9
  --max-num-batched-tokens: 16384
  --max-cudagraph-capture-size: 512
  --attention-config: {backend: FLASHINFER, use_trtllm_attention: true, indexer_kv_dtype: fp8}
speculation: {stage-draft: true, extra: {attention_backend: FLASH_ATTN}}
offload:
  vllm-simple:
    connector: simple
    env: {VLLM_USE_SIMPLE_KV_OFFLOAD: 1}
    extra: {lazy_offload: true}
