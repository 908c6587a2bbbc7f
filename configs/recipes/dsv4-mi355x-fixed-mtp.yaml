# DeepSeek-V4 on MI355X, with MTP, at fixed sequence lengths.
match: {model-prefix: dsv4, precision: fp4, gpu: mi355x, framework: vllm, scenario: fixed-seq-len, spec-decoding: mtp}
engine: vllm
use: [rocm, dsv4, gsm8k]
env: {VLLM_ROCM_USE_AITER: 1, VLLM_ROCM_USE_AITER_MOE: 1}
flags:
  --served-model-name: null
  --enable-auto-tool-choice: false
  --tool-call-parser: null
  --async-scheduling: true
  --distributed-executor-backend: mp
  --moe-backend: aiter
  --no-enable-prefix-caching: true
  --gpu-memory-utilization: 0.8
  --compilation-config: {mode: 3, cudagraph_mode: FULL_AND_PIECEWISE}
speculation: {method: mtp, tokens: 2}
load: {chat-template: true}
