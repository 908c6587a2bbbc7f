# Kimi K3 on MI355X under ATOM, with DSpark, after InferenceX's kimik3_fp4_mi355x_atom_mtp.sh.
match: {model-prefix: kimik3, precision: fp4, gpu: mi355x, framework: atom, scenario: agentic-coding, spec-decoding: mtp}
engine: atom
use: [rocm, gsm8k]
require:
  - {that: tp == 8, because: the weights need all eight GPUs}
  - {that: "conc in [1, 4, 8, 10]", because: the batch sizes are tuned for those}
load: {corpus: semianalysisai/cc-traces-weka-062126, chat-template: true}
timeouts: {ready: 2h, stall: 20m}
env:
  AITER_FLYDSL_STAGE2_FP8: 1
  AITER_LOG_LEVEL: WARNING
  AITER_QUICK_REDUCE_QUANTIZATION: INT4
  AITER_SITUV2_A4W4: 1
  ATOM_ENABLE_REPLAYSSM: "$(conc == 8 ? 1 : 0)"
  ATOM_MLA_MAX_SPLIT_PER_BATCH: 256
  ATOM_STATE_CHECKPOINT_DEMAND: 0
  PYTHONNOUSERSITE: 1
flags:
  --served-model-name: null
  --trust-remote-code: true
  --kv_cache_dtype: fp8
  --block-size: 128
  --enable_prefix_caching: true
  --max-num-seqs: 32
  --max-num-batched-tokens: 8192
  --gpu-memory-utilization: 0.88
  --state-checkpoint-interval-tokens: -1
  --online_quant_config:
    global_quant_config: ptpc_fp8
    exclude_layer: [lm_head, model.embed_tokens, "*self_attn.[qkv]_conv1d*", "*block_sparse_moe.experts*",
      "*block_sparse_moe.routed_expert_*", "*vision_tower*", "*mm_projector*"]
speculation: {method: dspark, draft: Inferact/Kimi-K3-DSpark, tokens: "$(conc == 1 ? 6 : 2)", curve: kimi-k3-dspark}
offload:
  lmcache:
    connector: lmcache
    env:
      LMCACHE_CHUNK_SIZE: 256
      PYTHONHASHSEED: 0
      # The model's recurrent state is offloaded too. With fewer staging chunks, one state does not fit and none is.
      OFFLOAD_STATE: 1
      OFFLOAD_STATE_MIN_LOAD_TOKENS: 0
      OFFLOAD_STATE_STAGING_GROUPS: 8
      OFFLOAD_GPU_STAGING_CHUNKS: 16
when:
  - if: conc >= 8
    flags: {--max-num-seqs: 16, --state-checkpoint-slots: 16}
  - if: conc == 10
    flags: {--max-num-batched-tokens: 4096, --gpu-memory-utilization: 0.90}
