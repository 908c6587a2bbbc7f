# MiniMax-M3 on vLLM with EAGLE3, on any GPU.
env:
  PYTHONNOUSERSITE: 1
  VLLM_ENGINE_READY_TIMEOUT_S: 3600
flags:
  --trust-remote-code: true
  --language-model-only: true
  --enable-auto-tool-choice: true
  --tool-call-parser: minimax_m3
  --reasoning-parser: minimax_m3
  --default-chat-template-kwargs: {thinking_mode: enabled}
  --kv-cache-dtype: fp8
  --block-size: 128
  --enable-prefix-caching: true
  --stream-interval: 20
speculation: {method: eagle3, draft: Inferact/MiniMax-M3-EAGLE3-GQA, tokens: 3, curve: minimax-m3-eagle3-gqa}
load: {corpus: semianalysisai/cc-traces-weka-062126}
