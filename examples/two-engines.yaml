# yaml-language-server: $schema=../docs/sweep-file.schema.json
# Which engine serves more requests within the limits?
servers:
  vllm:
    image: vllm/vllm-openai:latest
    command: vllm serve Qwen/Qwen3-32B --tensor-parallel-size 2
  sglang:
    image: lmsysorg/sglang:latest
    command: python3 -m sglang.launch_server --model-path Qwen/Qwen3-32B --tp 2
loads:
  short: {isl: 1024, osl: 256, conc: [8, 64]}
goodput: ttft < 2s, tpot < 50ms
