# Prefill and decode on a host each, with the recipe vllm-disagg. Its agents need --allow-gangs.
# In the demo, one host of the pool crashes whatever part it is given.
kimik2.5-fp4-b300-dynamo-vllm-agentic:
  model: Kimi-K2.6-NVFP4
  model-prefix: kimik2.5
  precision: fp4
  framework: dynamo-vllm
  image: vllm/vllm-openai:nightly-94c0ef300180f8fd1071d9cbe7270a8348155f94
  runner: cluster:b300-disagg
  multinode: true
  disagg: true
  kv-p2p-transfer: nixl
  scenarios:
    agentic-coding:
      - search-space:
          - conc-list: [2, 4, 8]
            prefill: {num-worker: 1, tp: 8, ep: 1, dp-attn: false}
            decode: {num-worker: 1, tp: 8, ep: 1, dp-attn: false}
