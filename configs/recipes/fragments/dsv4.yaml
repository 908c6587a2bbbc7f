# DeepSeek-V4 on vLLM, on any GPU.
flags:
  --data-parallel-size: 1
  --trust-remote-code: true
  --tokenizer-mode: deepseek_v4
  --enable-auto-tool-choice: true
  --tool-call-parser: deepseek_v4
  --reasoning-parser: deepseek_v4
  --kv-cache-dtype: fp8
load: {corpus: semianalysisai/cc-traces-weka-062126}
