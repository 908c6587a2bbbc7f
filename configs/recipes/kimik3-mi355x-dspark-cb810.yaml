# Kimi K3 on MI355X for one older image, which needs other patches and a fixed batch size.
match:
  {model-prefix: kimik3, precision: fp4, gpu: mi355x, framework: vllm, scenario: agentic-coding, spec-decoding: mtp,
   image: "vllm/vllm-openai-rocm:nightly-cb8104839c141609d99f1254459ef3a4f1bd4263"}
engine: vllm
use: [rocm, old-mec-firmware, kimik3-mi355x, gsm8k]
vars:
  seqs: 20
patches: [kimik3-mi355x-cb810.patch]
timeouts: {ready: 2h, stall: 20m}
install:
  - pip: [triton==3.7.0] # AMD's build: the agent's PIP_EXTRA_INDEX_URL must name its index
  - pip: [tabulate]
  - pip: ["lm_eval[api]==0.4.12"]
waive:
  unpinned: tabulate only formats text
