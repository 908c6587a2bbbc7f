# Any small model on whatever vLLM is installed, with traces generated to fit.
match: {framework: vllm, gpu: local}
engine: vllm
use: [gsm8k]
vars:
  context: "$(max_model_len > 0 ? max_model_len : 20480)"
flags:
  --max-model-len: $(context)
  --gpu-memory-utilization: 0.8
  --enable-prefix-caching: true
load: {corpus: generated, max-context: $(context - 2048)}
offload:
  vllm-simple: {connector: simple}
waive:
  parsers-missing: no one parser suits every model
