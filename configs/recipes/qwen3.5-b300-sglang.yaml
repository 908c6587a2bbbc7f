# Qwen3.5 on B300.
match: {model-prefix: qwen3.5, precision: fp4, gpu: b300, framework: sglang, scenario: agentic-coding, spec-decoding: mtp}
engine: sglang
use: [qwen3.5, gsm8k]
env: {NCCL_NVLS_ENABLE: 1, SGLANG_ENABLE_FLASHINFER_GEMM: "true", SGL_ENABLE_JIT_DEEPGEMM: "false", TORCH_CUDA_ARCH_LIST: 10.0}
flags:
  --quantization: modelopt_fp4
  --fp4-gemm-backend: flashinfer_cutlass
  --attention-backend: trtllm_mha
  --moe-runner-backend: flashinfer_trtllm
  --mamba-ssm-dtype: bfloat16
  --enable-symm-mem: true
  --max-prefill-tokens: 16384
  --chunked-prefill-size: 16384
  --scheduler-recv-interval: 10
speculation: {method: NEXTN}
offload:
  hicache:
    connector: hicache
    # Further host pools bring each GB to 31/15, and alignment takes 1 GB a rank.
    size-gb: $(div(div((dram_gb - tp) * 15, tp), 31))
    flags: {--page-size: 64, --hicache-io-backend: kernel, --hicache-mem-layout: page_first, --hicache-write-policy: write_through_selective}
