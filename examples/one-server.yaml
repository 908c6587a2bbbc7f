# yaml-language-server: $schema=../docs/sweep-file.schema.json
# How does one flag change a server's throughput and latency?
servers:
  vllm:
    command: vllm serve Qwen/Qwen3-0.6B --max-model-len 4096
    vary: {max-num-seqs: [16, 64]}
loads:
  chat: {isl: 512, osl: 64, conc: [4, 32]}
