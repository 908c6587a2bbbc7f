# Kimi K3 on MI355X, with DSpark.
match: {model-prefix: kimik3, precision: fp4, gpu: mi355x, framework: vllm, scenario: agentic-coding, spec-decoding: mtp}
engine: vllm
use: [rocm, old-mec-firmware, kimik3-mi355x, gsm8k]
vars:
  seqs: $(2 * conc)
patches: [kimik3-mi355x.patch]
timeouts: {ready: 2h, stall: 20m}
flags:
  --no-async-scheduling: true
  --attention-config: {mla_prefill_backend: ROCM_AITER_FA}
offload:
  lmcache:
    connector: lmcache
    require:
      - {that: offload_version != "", because: LMCache is installed at the config's version}
    install:
      - pip: [sortedcontainers==2.4.0, opentelemetry-exporter-prometheus==0.61b0, cupy-rocm-7-0==14.1.1, lmcache==$(offload_version)]
        options: [--no-cache-dir, --no-deps, --find-links, "https://github.com/LMCache/LMCache/releases/expanded_assets/v$(offload_version)-rocm"]
    imports: [cupy, lmcache.integration.vllm.lmcache_mp_connector, opentelemetry.exporter.prometheus]
    extra: {lmcache.mp.mq_timeout: 6000.0}
    block-sizes: [1536, 3072]
    sidecar:
      --chunk-size: 3072
      --separate-object-groups: true
      --l1-init-size-gb: 10
      --max-cpu-workers: 8
      --max-gpu-workers: 1
      --eviction-policy: LRU
      --supported-transfer-mode: lmcache_driven
      --enable-extra-logging: true
      --extra-logging-interval: 30
      --shm-name: "" # the pool is larger than /dev/shm
