# Prefill and decode on separate vLLM workers behind Dynamo, with NIXL carrying the KV cache between them.
# The number and size of each role's workers come from the config. It has not run on real hardware.
match: {framework: dynamo-vllm, spec-decoding: none}
engine: vllm
use: [gsm8k]
install:
  - {pip: [ai-dynamo==1.3.1], unless-import: dynamo.vllm}
frontend:
  kind: dynamo
  flags: {--router-mode: round-robin}
flags:
  --max-model-len: "$(max_model_len > 0 ? max_model_len : nil)"
  --no-enable-prefix-caching: $(max_model_len > 0)
roles:
  prefill:
    flags:
      --enforce-eager: true
      --max-num-batched-tokens: 16384
  decode:
    flags:
      --max-num-seqs: $(conc)
