# yaml-language-server: $schema=../docs/sweep-file.schema.json
# How does a server cope as your own requests arrive faster?
servers:
  vllm:
    command: vllm serve Qwen/Qwen3-0.6B
loads:
  support: {workload: chats.jsonl, rate: [2, 8], duration: 1m}
goodput: ttft < 500ms
share-server: true
