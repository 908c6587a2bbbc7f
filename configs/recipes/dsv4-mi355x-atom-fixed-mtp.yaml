# DeepSeek-V4 on MI355X under ATOM, with MTP, at fixed sequence lengths,
# after InferenceX's dsv4_fp4_mi355x_atom_mtp.sh.
match: {model-prefix: dsv4, precision: fp4, gpu: mi355x, framework: atom, scenario: fixed-seq-len, spec-decoding: mtp}
engine: atom
use: [gsm8k]
env: {AITER_BF16_FP8_MOE_BOUND: 0, ATOM_DISABLE_MMAP: "true", ATOM_MOE_GU_ITLV: 1}
flags:
  --served-model-name: null # the config's image is older than this flag
  --trust-remote-code: true
  --kv_cache_dtype: fp8
  --no-enable_prefix_caching: true
speculation: {method: mtp, tokens: 3}
load: {chat-template: true}
when:
  - if: dp_attn || conc >= 64
    flags: {--max-num-seqs: $(conc)}
  - if: dp_attn && conc >= 256
    env: {GPU_MAX_HW_QUEUES: 5}
    flags: {--enable-tbo: true}
