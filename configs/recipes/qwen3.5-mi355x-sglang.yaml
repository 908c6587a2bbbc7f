# Qwen3.5 on MI355X.
match: {model-prefix: qwen3.5, precision: fp4, gpu: mi355x, framework: sglang, scenario: agentic-coding, spec-decoding: mtp}
engine: sglang
use: [qwen3.5, gsm8k]
timeouts: {stall: 20m}
load: {chat-template: true}
env: {AITER_FLYDSL_FORCE: 1, SGLANG_MAMBA_SSM_DTYPE: bfloat16, SGLANG_USE_AITER: 1, SGLANG_USE_AITER_UNIFIED_ATTN: 1}
flags:
  --attention-backend: aiter
  --model-loader-extra-config: {enable_multithread_load: true}
  --watchdog-timeout: 1200
  --page-size: 16
  --max-prefill-tokens: 32768
  --chunked-prefill-size: 32768
  --scheduler-recv-interval: 30
speculation: {method: EAGLE}
