# How the releases of srt-slurm differ in what they launch. Each dialect is named for the oldest ref
# that speaks it, and lists only what sets it apart from the one that it merges.
# internal/launch/layout/dialect.go describes the fields.

aflowers/vllm-gb200-v0.20.0: &first
  ports: &old-ports
    system: 8081
    http: 30000
    http-step: 1000
    bootstrap: 31000
    rendezvous: 29500
    kv-events: 20000
    nixl: 21000
    dp-rpc: 13345
  request-plane: nats
  frontend-gets-environment: true
  dp-launch-mode: per_gpu
  dp-ports-per-process: true
  dotted-flags-keep-underscores: true
  publish-events: true

aflowers/gb200-dsv4-recipes: &second
  <<: *first
  nixl-host: true
  dotted-flags-keep-underscores: false

sa-submission-q2-2026:
  <<: *second
  ports: {<<: *old-ports, http-step: 1}
  plane-flag: true
  frontend-gets-environment: false
  dp-ports-per-process: false
  repeats-model-flags: true
  numactl: true
  publish-events: false

a98738de: &new-ports
  ports: &ports
    system: 7500
    http: 6100
    http-step: 32
    bootstrap: 7200
    rendezvous: 8300
    kv-events: 5200
    nixl: 5400
    dp-rpc: 8400
    vllm: 20000
  request-plane: nats
  frontend-gets-environment: true
  worker-env:
    DYN_SKIP_SGLANG_LOG_FORMATTING: "1"
    DYN_LOG: info,dynamo_runtime::pipeline::network::ingress::push_handler=warn
  frontend-env:
    DYN_SKIP_SGLANG_LOG_FORMATTING: "1"
  bootstrap-flag: true
  dp-launch-mode: per_gpu
  nixl-host: true
  publish-events: true
  mooncake-master:
    - --eviction_high_watermark_ratio=0.95

v1.0.25: &v25
  <<: *new-ports
  request-plane: tcp
  plane-flag: true
  device-ids: true
  numactl: true
  mooncake-master:
    - --enable_metric_reporting=true
    - --metrics_port=8702
    - --eviction_high_watermark_ratio=0.95

v1.0.26: &v26
  <<: *v25
  publish-events: false

v1.0.29: &v29
  <<: *v26
  mooncake-master:
    - --eviction_high_watermark_ratio=0.9
    - --nof_eviction_high_watermark_ratio=0.9
    - --default_kv_lease_ttl=10000
    - --rpc_thread_num=16
    - --enable_metric_reporting=true
    - --metrics_port=8702

v1.0.31: &v31
  <<: *v29
  wide-unsets-vllm-port: true

v1.0.36: &v36
  <<: *v31
  hybrid-lb: true
  mooncake-master:
    - --eviction_high_watermark_ratio=0.9
    - --default_kv_lease_ttl=10000
    - --rpc_thread_num=16
    - --enable_metric_reporting=true
    - --metrics_port=8702

# As of c88ef731. Native recipes speak this dialect too.
main: &main
  <<: *v36
  ports: {<<: *ports, nccl: 17500}
  dp-launch-mode: per_node

# Version 2, which reads only recipes of schema 2.
v2:
  <<: *main
  ports: {<<: *ports, nccl: 17500, kv-events: 3000, torch: 29500, router-metrics: 29000}
  lean-discovery: true
  tunes-sglang: true
  routers-get-environment: true
