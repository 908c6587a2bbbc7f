# DeepSeek-V4 on B300 under TensorRT-LLM, with MTP, at fixed sequence lengths,
# after InferenceX's dsv4_fp4_b300_trt_mtp.sh.
match: {model-prefix: dsv4, precision: fp4, gpu: b300, framework: trt, scenario: fixed-seq-len, spec-decoding: mtp}
engine: trtllm
use: [trtllm, gsm8k]
vars:
  k: "$(isl >= 4096 && conc >= 128 ? 2 : 3)"
  batch: $(max(conc, 16))
env: {NCCL_NVLS_ENABLE: 0, TRTLLM_MHC_ENABLE_FUSED_HC: 1}
unset: [SLURM_*, PMI*, OMPI_*, ORTE_*] # or mpirun takes itself for a step of the Slurm job
flags:
  --trust_remote_code: true
  --backend: pytorch
  --custom_tokenizer: deepseek_v4
  --max_batch_size: $(batch)
  --max_seq_len: $(max(max_model_len, 8192))
  --max_num_tokens: $(max(isl + (k + 1) * batch + 256, 8192))
files:
  trtllm.yaml:
    stream_interval: 100
    num_postprocess_workers: 4
    cuda_graph_config:
      max_batch_size: $(min(batch, 1024)) # capturing a larger batch crashes this image
    kv_cache_config: {free_gpu_memory_fraction: 0.9, enable_block_reuse: false}
    moe_config:
      backend: "$(isl <= 1024 && conc >= 512 ? 'MEGAMOE_DEEPGEMM' : 'TRTLLM')"
      use_low_precision_moe_combine: true
speculation: {method: MTP, tokens: $(k)}
load: {chat-template: true}
when:
  - if: dp_attn
    files:
      trtllm.yaml:
        attention_dp_config: {batching_wait_iters: 30, enable_balance: true}
        enable_lm_head_tp_in_adp: true
        kv_cache_config: {free_gpu_memory_fraction: 0.6}
  - if: eval_only
    flags: {--max_seq_len: $(max_model_len), --max_num_tokens: $(max_model_len)}
