# The environment that AMD's scripts (benchmarks/multi_node/amd_utils, at 843c6254) give their engines,
# by framework. Every layer whose "when" matches the row applies, in order.
# internal/recipes/amd/environment.go describes the fields.
#
# ${NAME} is an earlier variable, or one of RDMA_DEVICES, INTERFACE and HEAD_ADDRESS. Some variables
# are only the scripts' own state. They are kept, because the engines see them under the scripts too.

sglang-disagg:
  host:
    - env:
        PYTHONDONTWRITEBYTECODE: 1
        IBDEVICES: ${RDMA_DEVICES}
        NCCL_IB_HCA: ${RDMA_DEVICES}
        GLOO_SOCKET_IFNAME: ${INTERFACE}
        NCCL_SOCKET_IFNAME: ${INTERFACE}
        NCCL_BLOCKING_WAIT: 1
        TORCH_NCCL_BLOCKING_WAIT: 1
        AITER_LOG_LEVEL: ERROR
        MORI_APP_LOG_LEVEL: WARNING
        MORI_COMBINE_DTYPE_DECODE: ""
        MORI_COMBINE_DTYPE_PREFILL: ""
        MORI_EP_LAUNCH_CONFIG_MODE: AUTO
        MORI_IO_QP_MAX_CQE: 32768
        MORI_IO_QP_MAX_SGE: 2
        MORI_IO_TC_DISABLE: 0
        MORI_MAX_DISPATCH_TOKENS_DECODE: 512
        MORI_MAX_DISPATCH_TOKENS_PREFILL: 8192
        MORI_MOE_MAX_INPUT_TOKENS_DECODE: 2703
        MORI_MOE_MAX_INPUT_TOKENS_PREFILL: 32768
        MORI_SHMEM_MODE: ISOLATION
        SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT: 3600
        SGLANG_DISAGGREGATION_NUM_PRE_ALLOCATE_REQS: 32
        SGLANG_DISAGGREGATION_WAITING_TIMEOUT: 3600
        SGLANG_ENABLE_OVERLAP_PLAN_STREAM: 0
        SGLANG_ENABLE_SPEC_V2: 1
        SGLANG_HEALTH_CHECK_TIMEOUT: 600
        SGLANG_LOG_MS: true
        SGLANG_MORI_DISPATCH_DTYPE: auto
        SGLANG_MORI_DISPATCH_INTER_KERNEL_SWITCH_THRESHOLD: 1024
        SGLANG_MORI_NUM_WORKERS: 4
        SGLANG_MORI_QP_PER_TRANSFER: 4
        SGLANG_ROUTER_STDOUT_LOGS: 0
        SGLANG_USE_AITER: 1
      blank: [
        FORCE_HICACHE_RATIO, HICACHE_HOST_POOL_COUNT, HICACHE_IO_BACKEND, HICACHE_MEM_LAYOUT, HICACHE_PAGE_SIZE,
        HICACHE_PREFETCH_POLICY, HICACHE_RATIO, HICACHE_STORAGE_BACKEND, HICACHE_WRITE_POLICY,
        MC_DEVICE, MC_EVICTION_HIGH_WATERMARK, MC_GLOBAL_SEG, MC_MASTER_ADDR, MC_MASTER_PORT, MC_MASTER_THREADS,
        MC_METADATA_PORT, MC_METADATA_SERVER, MC_METRICS_PORT, MC_PATCH_HOSTPOOL, MC_PROTOCOL,
      ]
      prepend:
        PYTHONPATH: /sgl-workspace/aiter

    - when: {scenario: fixed-seq-len}
      defaults:
        MORI_IO_QP_MAX_SEND_WR: 16384
        MORI_IO_SQ_BACKOFF_TIMEOUT_US: 50000

    - when: {scenario: agentic-coding}
      container:
        MORI_IO_QP_MAX_SEND_WR: 32768
        MORI_IO_SQ_BACKOFF_TIMEOUT_US: 500000
        PREFILL_ROUTER_POLICY: consistent_hashing

    - when: {offload: hicache}
      defaults:
        HICACHE_IO_BACKEND: direct
        HICACHE_MEM_LAYOUT: page_first
        HICACHE_PAGE_SIZE: 256
        HICACHE_PREFETCH_POLICY: best_effort
        HICACHE_RATIO: 3
        HICACHE_WRITE_POLICY: write_through
      env:
        FORCE_HICACHE_RATIO: 1
        HICACHE_HOST_POOL_COUNT: 1
        MC_DEVICE: ${RDMA_DEVICES}
        MC_EVICTION_HIGH_WATERMARK: 0.95
        MC_GLOBAL_SEG: 64gb
        MC_MASTER_ADDR: ${HEAD_ADDRESS}:58137
        MC_MASTER_PORT: 58137
        MC_MASTER_THREADS: 64
        MC_METADATA_PORT: 8080
        MC_METADATA_SERVER: http://${HEAD_ADDRESS}:8080/metadata
        MC_METRICS_PORT: 19003
        MC_PATCH_HOSTPOOL: 1
        MC_PROTOCOL: tcp

    # The traffic class of hosts whose NICs do not report one.
    - hosts: mia1*
      env: {MORI_RDMA_TC: 104, MORI_IO_TC: 104}
    - hosts: [GPU*, smci355-ccs-aus*]
      env: {MORI_RDMA_TC: 96, MORI_IO_TC: 96}

    - when: {model: GLM-5-FP8}
      env:
        ROCM_QUICK_REDUCE_QUANTIZATION: INT4
        SAFETENSORS_FAST_GPU: 1
        SGLANG_ROCM_FUSED_DECODE_MLA: 0

    - when: {model: DeepSeek-V4-Pro}
      unset: [MORI_MOE_MAX_INPUT_TOKENS_DECODE, MORI_MOE_MAX_INPUT_TOKENS_PREFILL]
      env:
        AITER_BF16_FP8_MOE_BOUND: 0
        GPU_MAX_HW_QUEUES: 5
        HSA_NO_SCRATCH_RECLAIM: 0
        MORI_COMBINE_DTYPE_DECODE: auto
        MORI_COMBINE_DTYPE_PREFILL: auto
        MORI_IO_QP_MAX_SEND_WR: 32767
        MORI_MAX_DISPATCH_TOKENS_DECODE: 64
        MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK_DECODE: 128
        MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK_PREFILL: 16384
        SGLANG_AITER_MLA_PERSIST: 0
        SGLANG_DEFAULT_THINKING: 1
        SGLANG_DP_SHARED_EXPERT_LOCAL: 1
        SGLANG_DP_USE_GATHERV: 1
        SGLANG_DP_USE_REDUCE_SCATTER: 1
        SGLANG_DSV4_REASONING_EFFORT: high
        SGLANG_EAGER_INPUT_NO_COPY: true
        SGLANG_ENABLE_UNIFIED_RADIX_TREE: 1
        SGLANG_FP8_PAGED_MQA_LOGITS_TORCH: 1
        SGLANG_HACK_FLASHMLA_BACKEND: unified_kv_triton
        SGLANG_MORI_DISPATCH_INTER_KERNEL_SWITCH_THRESHOLD: 4096
        SGLANG_OPT_DEEPGEMM_HC_PRENORM: false
        SGLANG_OPT_FP8_WO_A_GEMM: false
        SGLANG_OPT_UNIFIED_CACHE_FREE_OUT_OF_WINDOW_SLOTS: 1
        SGLANG_OPT_USE_AITER_INDEXER: true
        SGLANG_OPT_USE_FUSED_COMPRESS: true
        SGLANG_OPT_USE_FUSED_COMPRESS_TRITON: true
        SGLANG_OPT_USE_JIT_INDEXER_METADATA: false
        SGLANG_OPT_USE_MULTI_STREAM_OVERLAP: false
        SGLANG_OPT_USE_TILELANG_INDEXER: false
        SGLANG_OPT_USE_TILELANG_MHC_POST: false
        SGLANG_OPT_USE_TILELANG_MHC_PRE: false
        SGLANG_OPT_USE_TOPK_V2: false
        SGLANG_ROCM_USE_MULTI_STREAM: false
        SGLANG_SHARED_EXPERT_TP1: 1
        SGLANG_USE_ROCM700A: 0

    - when: {eval: true}
      unset: [MORI_MOE_MAX_INPUT_TOKENS_DECODE, MORI_MOE_MAX_INPUT_TOKENS_PREFILL]

  # These apply after the dispatch sizes have been fitted to the row. A variable that refers to an
  # unset one is left as it was.
  prefill:
    - env:
        SGLANG_MORI_COMBINE_DTYPE: ${MORI_COMBINE_DTYPE_PREFILL}
        SGLANG_MORI_MOE_MAX_INPUT_TOKENS: ${MORI_MOE_MAX_INPUT_TOKENS_PREFILL}
        SGLANG_MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK: ${MORI_MAX_DISPATCH_TOKENS_PREFILL}
    - env:
        SGLANG_MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK: ${MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK_PREFILL}

  decode:
    - env:
        SGLANG_MORI_COMBINE_DTYPE: ${MORI_COMBINE_DTYPE_DECODE}
        SGLANG_MORI_MOE_MAX_INPUT_TOKENS: ${MORI_MOE_MAX_INPUT_TOKENS_DECODE}
        SGLANG_MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK: ${MORI_MAX_DISPATCH_TOKENS_DECODE}
    - env:
        SGLANG_MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK: ${MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK_DECODE}

    # Synthetic acceptance lengths, by the number of draft steps.
    - when: &synthetic {scenario: agentic-coding, model: "*DeepSeek-V4*", eval: false, settings: "DECODE_MTP_SIZE=[123]"}
      env: {SGLANG_SIMULATE_ACC_METHOD: match-expected, SGLANG_SIMULATE_ACC_TOKEN_MODE: real-draft-token}
    - {when: {<<: *synthetic, settings: DECODE_MTP_SIZE=1}, env: {SGLANG_SIMULATE_ACC_LEN: 1.79}}
    - {when: {<<: *synthetic, settings: DECODE_MTP_SIZE=2}, env: {SGLANG_SIMULATE_ACC_LEN: 2.27}}
    - {when: {<<: *synthetic, settings: DECODE_MTP_SIZE=3}, env: {SGLANG_SIMULATE_ACC_LEN: 2.49}}

  router:
    - env: {NO_COLOR: 1}

atom-disagg:
  host:
    - container:
        IBDEVICES: ${RDMA_DEVICES}
        BLOCK_SIZE: 16
        MAX_NUM_SEQS: 256
        MEM_FRAC_STATIC: 0.85
        MAX_NUM_BATCHED_TOKENS: ""
        EXTRA_SERVER_ARGS: ""
      env:
        PYTHONDONTWRITEBYTECODE: 1
        PYTHONUNBUFFERED: 1
        SAFETENSORS_FAST_GPU: 1
        AITER_LOG_LEVEL: WARNING
        ATOM_LOG_LEVEL: WARNING
        LOGLEVEL: WARNING
        LOG_LEVEL: WARNING
        VLLM_LOG_LEVEL: WARNING
      prepend:
        LD_LIBRARY_PATH: /opt/venv/lib/python3.10/site-packages/mooncake:/opt/rocm/lib
