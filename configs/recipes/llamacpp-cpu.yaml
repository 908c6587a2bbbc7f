# llama.cpp on CPUs, for trying gpusweep with a real server and no GPU. The
# config's model is a GGUF file in the node's models directory.
match: {framework: llama.cpp, scenario: agentic-coding}
command: [llama-server]
needs: {gpus: 0}
vars:
  context: 2048
  slots: $(2 * conc) # a lane's subagents run beside it
flags:
  --model: ${MODEL_PATH}
  --alias: $(model)
  --host: 127.0.0.1
  --port: ${PORT}
  --offline: true
  --no-webui: true
  --metrics: true
  --parallel: $(slots)
  --ctx-size: $(slots * context)
  --threads: $(tp)
load:
  corpus: generated
  max-context: $(context - 512) # leaves room for the chat template
waive:
  model-ref: a GGUF file is always staged
