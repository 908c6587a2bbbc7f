# Kimi K2.6 on B300, with EAGLE3. InferenceX files it under the K2.5 prefix.
match: {model-prefix: kimik2.5, precision: fp4, gpu: b300, framework: vllm, scenario: agentic-coding, spec-decoding: mtp}
engine: vllm
use: [kimik2.6-b300, gsm8k]
flags:
  --gpu-memory-utilization: 0.90
  --max-num-seqs: $(conc)
  --attention-backend: TOKENSPEED_MLA
speculation:
  method: eagle3
  draft: lightseekorg/kimi-k2.6-eagle3.1-mla
  stage-draft: true
  tokens: 4
  curve: kimi-k2.5-eagle3
offload:
  native:
    connector: simple
    extra: {lazy_offload: false}
    env: {VLLM_USE_SIMPLE_KV_OFFLOAD: 1}
    flags: {--disable-hybrid-kv-cache-manager: true}
when:
  - if: dcp > 1
    flags:
      --dcp-comm-backend: a2a
      --attention-config: {mla_prefill_backend: TOKENSPEED_MLA}
      --compilation-config: {pass_config: {fuse_allreduce_rms: false}}
    speculation: {tokens: 3, extra: {attention_backend: TOKENSPEED_MLA}}
  - if: dcp > 1 && offload == "none"
    flags: {--gpu-memory-utilization: 0.85}
