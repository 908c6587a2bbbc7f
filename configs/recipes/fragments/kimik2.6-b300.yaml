# Kimi K2.6 on B300, with or without speculation.
env:
  PYTHONNOUSERSITE: 1
  VLLM_FLASHINFER_ALLREDUCE_BACKEND: trtllm
flags:
  --trust-remote-code: true
  --language-model-only: true
  --tool-call-parser: kimi_k2
  --reasoning-parser: kimi_k2
  --kv-cache-dtype: fp8
  --block-size: 64
  --enable-prefix-caching: true
  --max-num-batched-tokens: 16384
  --max-cudagraph-capture-size: 2048
  --stream-interval: 10
  --attention-config: {mla_prefill_backend: TRTLLM_RAGGED, use_prefill_query_quantization: true}
  --compilation-config: {cudagraph_mode: FULL_AND_PIECEWISE, custom_ops: [all]}
