# Kimi K2.7 Code on MI355X, with K2.6's EAGLE3 draft.
match: {model-prefix: kimik2.7, precision: fp4, gpu: mi355x, framework: vllm, scenario: agentic-coding, spec-decoding: mtp}
engine: vllm
use: [rocm, old-mec-firmware, swebench]
install:
  - pip: [amd-quark]
env:
  PYTHONNOUSERSITE: 1
  VLLM_ALLREDUCE_USE_SYMM_MEM: 0
  VLLM_ROCM_QUICK_REDUCE_QUANTIZATION: INT4
  VLLM_ROCM_USE_AITER: 1
  VLLM_ROCM_USE_AITER_MLA: 1
  VLLM_ROCM_USE_AITER_RMSNORM: "$(tp < 8 ? 0 : nil)"
flags:
  --trust-remote-code: true
  --mm-encoder-tp-mode: data
  --enable-auto-tool-choice: true
  --tool-call-parser: kimi_k2
  --reasoning-parser: kimi_k2
  --block-size: 1
  --enable-prefix-caching: $(offload != "lmcache")
  --gpu-memory-utilization: 0.90
  --max-model-len: auto
  --max-num-seqs: $(conc)
speculation: {method: eagle3, draft: lightseekorg/kimi-k2.6-eagle3.1-mla, tokens: 3, curve: kimi-k2.5-eagle3}
offload:
  lmcache:
    connector: lmcache
    install:
      - git: https://github.com/LMCache/LMCache.git
        ref: "$(offload_version != '' ? offload_version : 'aaf7c0d3')"
        build: [[pip, install, -r, requirements/build.txt], [env, CXX=hipcc, BUILD_WITH_HIP=1, pip, install, ., --no-build-isolation]]
        unless-import: lmcache.integration.vllm.lmcache_mp_connector
    imports: [lmcache.integration.vllm.lmcache_mp_connector]
    env: {LMCACHE_BLOCKING_TIMEOUT_SECS: 60, PYTHONHASHSEED: 0}
    unset: [VLLM_USE_SIMPLE_KV_OFFLOAD]
    extra: {lmcache.mp.host: "tcp://127.0.0.1"}
    sidecar: {--l1-init-size-gb: 20, --l1-read-ttl-seconds: 7200, --chunk-size: 256, --max-workers: $(2 * tp), --eviction-policy: LRU}
  mooncake:
    connector: mooncake
    install:
      - {pip: [build, auditwheel, patchelf], unless-import: mooncake.store}
      - git: https://github.com/kvcache-ai/Mooncake.git
        ref: "$(offload_version != '' ? offload_version : 'main')"
        build:
          - [bash, dependencies.sh, -y]
          - [cmake, -B, build, -DWITH_STORE=ON]
          - [make, -C, build, -j, install]
          - [bash, scripts/build_wheel.sh]
          - [pip, install, --find-links, mooncake-wheel/dist, --no-index, --no-deps, mooncake-transfer-engine]
        unless-import: mooncake.store
    imports: [mooncake.store]
    env: {MC_ENABLE_DEST_DEVICE_AFFINITY: 1, MC_SLICE_SIZE: 1048576, MC_WORKERS_PER_CTX: 8, PYTHONHASHSEED: 0}
    unset: [VLLM_USE_SIMPLE_KV_OFFLOAD]
    extra: {load_async: true}
    store: {local_buffer_size: 2GB, protocol: tcp, device_name: "", enable_offload: false}
    sidecar: {--eviction_high_watermark_ratio: 0.80, --eviction_ratio: 0.10, --default_kv_lease_ttl: 60s}
waive:
  unpinned: InferenceX records no version of amd-quark or Mooncake that is known to work here
