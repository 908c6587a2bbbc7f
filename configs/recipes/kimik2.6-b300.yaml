# Kimi K2.6 on B300, without speculation.
match: {model-prefix: kimik2.5, precision: fp4, gpu: b300, framework: vllm, scenario: agentic-coding, spec-decoding: none}
engine: vllm
use: [kimik2.6-b300, gsm8k]
when:
  - {if: conc >= 16, dcp: $(tp)}
offload:
  vllm-simple:
    connector: offloading
    env: {VLLM_USE_SIMPLE_KV_OFFLOAD: 1}
    flags: {--disable-hybrid-kv-cache-manager: true}
  mooncake:
    connector: mooncake
    needs: {rdma: true}
    install:
      - {pip: [mooncake-transfer-engine-cuda13==0.3.11.post1], options: [--no-cache-dir, --no-deps, --force-reinstall]}
    env: {MC_ENABLE_DEST_DEVICE_AFFINITY: 1, WITH_NVIDIA_PEERMEM: 0}
    unset: [VLLM_USE_SIMPLE_KV_OFFLOAD]
    store: {local_buffer_size: 4GB, protocol: rdma, device_name: "mlx5_0,mlx5_2,mlx5_4,mlx5_8"}
    sidecar: {--default_kv_lease_ttl: 1h}
