# What InferenceX's launchers (runners/launch_NAME.sh, at 843c6254) do before they call srt-slurm.
# In every list, the first entry whose "when" matches the row is used. A value in "when" is a glob,
# or a list of them. internal/inferencex/srt/launcher.go describes the fields.

# The refs of srt-slurm that launchers check out, with the dialect of each (see dialects.yaml).
# A fork's dialect is inferred, as its source was not read.
refs:
  aflowers/vllm-gb200-v0.20.0: {dialect: aflowers/vllm-gb200-v0.20.0}
  aflowers/gb200-dsv4-recipes: {dialect: aflowers/gb200-dsv4-recipes}
  sa-submission-q2-2026: {dialect: sa-submission-q2-2026}
  a98738de: {dialect: a98738de}
  v1.0.2: {dialect: a98738de}
  v1.0.25: {dialect: v1.0.25}
  v1.0.26: {dialect: v1.0.26}
  v1.0.29: {dialect: v1.0.29}
  v1.0.31: {dialect: v1.0.31}
  v1.0.36: {dialect: v1.0.36}
  v1.0.38: {dialect: v1.0.36}
  v1.0.44: {dialect: v1.0.36}
  v1.0.45: {dialect: v1.0.36}
  v1.0.50: {dialect: v1.0.36}
  v1.0.53: {dialect: v1.0.36}
  main: {dialect: main}
  cam/sa-submission-q2-2026:
    {dialect: sa-submission-q2-2026, fork: cquil11/srt-slurm-nv, scripts-from: sa-submission-q2-2026}
  de59739b:
    {dialect: sa-submission-q2-2026, fork: cquil11/srt-slurm-nv, scripts-from: sa-submission-q2-2026}
  6fc1bed0: {dialect: v1.0.36, fork: edwingao28/srt-slurm, scripts-from: v1.0.53}
  df5baa93: {dialect: v1.0.36, fork: functionstackx/srt-slurm-nv, scripts-from: v1.0.53}

# The weights' directory is the name that a model is served under, unless the recipe gives one.
# "weights" lists the directories that are not named like the last part of the row's model.
launchers:
  - name: gb200-nv
    when: {gpu: gb200}
    refs:
      - {ref: v1.0.50, when: {scenario: agentic-coding, model-prefix: glm5.2, precision: fp4, framework: dynamo-sglang}}
      - {ref: v1.0.50, when: {scenario: agentic-coding, model-prefix: minimaxm3, precision: fp4, framework: dynamo-vllm}}
      - {ref: v1.0.45, when: {scenario: agentic-coding, model-prefix: qwen3.5, precision: fp4, framework: dynamo-sglang}}
      - {ref: v1.0.45, when: {scenario: agentic-coding, model-prefix: dsv4, precision: fp4, framework: dynamo-vllm}}
      - {ref: v1.0.53, when: {scenario: agentic-coding, model-prefix: kimik3}}
      - {ref: de59739b, when: {scenario: agentic-coding}}
      - {ref: v1.0.31, when: {framework: dynamo-vllm, model-prefix: dsv4}}
      - {ref: main, power-ref: 6fc1bed0, when: {framework: dynamo-sglang, model-prefix: [dsv4, qwen3.5]}}
      - {ref: sa-submission-q2-2026, when: {framework: dynamo-sglang, model-prefix: glm5.1}}
      - {ref: main, when: {framework: dynamo-vllm, model-prefix: kimik2.5, precision: fp4}}
      - {ref: sa-submission-q2-2026, when: {framework: dynamo-vllm}}
      - {ref: sa-submission-q2-2026, when: {framework: dynamo-trt, model-prefix: kimik2.5}}
      - {ref: v1.0.26, when: {framework: dynamo-trt, model-prefix: glm5}}
      - {ref: cam/sa-submission-q2-2026}
    weights:
      - {name: deepseek-r1-0528, when: {framework: dynamo-sglang, model-prefix: dsr1, precision: fp8}}
      - {name: deepseek-r1-0528-fp4-v2, when: {framework: dynamo-sglang, model-prefix: dsr1, precision: fp4}}
      - {name: deepseek-v4-pro, when: {framework: dynamo-sglang, model-prefix: dsv4, precision: fp4}}
      - {name: Qwen3.5-397B-A17B-NVFP4-V2, when: {model-prefix: qwen3.5, precision: fp4}}
      - {name: kimi-k2.5-nvfp4, when: {model-prefix: kimik2.5, precision: fp4}}
    edits:
      - {setup-script: install-torchao.sh, when: {framework: dynamo-sglang}}

  - name: gb300-nv
    when: {gpu: gb300}
    refs:
      - {ref: v1.0.50, when: {scenario: agentic-coding, framework: dynamo-trt, model-prefix: [qwen3.5, dsv4]}}
      - {ref: v1.0.38, when: {scenario: agentic-coding, framework: dynamo-trt, model-prefix: glm5.2}}
      - {ref: v1.0.38, when: {scenario: agentic-coding, framework: dynamo-sglang, model-prefix: [qwen3.5, dsv4]}}
      - {ref: main, when: {scenario: agentic-coding, framework: dynamo-sglang, model-prefix: glm5.2}}
      - {ref: v1.0.36, when: {scenario: agentic-coding}}
      - {ref: aflowers/gb200-dsv4-recipes, when: {framework: dynamo-vllm, model-prefix: dsv4}}
      - {ref: v1.0.25, power-ref: 6fc1bed0, when: {framework: dynamo-sglang, model-prefix: dsv4}}
      - {ref: sa-submission-q2-2026, when: {framework: dynamo-sglang, model-prefix: glm5.1, precision: fp8}}
      - {ref: main, when: {framework: dynamo-sglang, model-prefix: [glm5, glm5.1]}}
      - {ref: v1.0.25, power-ref: 6fc1bed0, when: {framework: dynamo-sglang, model-prefix: qwen3.5, precision: fp8}}
      - {ref: sa-submission-q2-2026, power-ref: 6fc1bed0, when: {framework: dynamo-sglang, model-prefix: qwen3.5}}
      - {ref: v1.0.38, when: {framework: dynamo-vllm, model-prefix: minimaxm3, spec-decoding: mtp}}
      - {ref: main, when: {framework: dynamo-vllm, model-prefix: kimik2.5, precision: fp4}}
      - {ref: v1.0.29, when: {framework: dynamo-trt, model-prefix: qwen3.5, precision: fp4}}
      - {ref: sa-submission-q2-2026}
    weights:
      - {name: Qwen3.5-397B-A17B-NVFP4-V2, when: {model-prefix: qwen3.5, precision: fp4}}

  - name: b200-nscale-slurm
    when: {runner: [b200-new*, "*b200-nscale*"]}
    refs:
      - {ref: v1.0.53, when: {scenario: agentic-coding, model-prefix: kimik3}}
      - {ref: v1.0.44, when: {framework: dynamo-sglang, model-prefix: dsv4}}
      - {ref: aflowers/vllm-gb200-v0.20.0, when: {model-prefix: dsv4}}
      - {ref: v1.0.38}
    edits:
      - {replace-max-attempts: 720}

  - name: b200-dgxc
    when: {gpu: b200}
    refs:
      - {ref: df5baa93, when: {scenario: agentic-coding, model-prefix: kimik3}}
      - {ref: aflowers/vllm-gb200-v0.20.0, when: {framework: dynamo-vllm, model-prefix: dsv4}}
      - {ref: v1.0.38, when: {framework: dynamo-vllm, model-prefix: kimik2.6, precision: fp4}}
      - {ref: main, when: {framework: dynamo-vllm, model-prefix: minimaxm3, precision: fp4}}
      - {ref: main, when: {framework: dynamo-sglang, model-prefix: glm5, precision: fp8}}
      - {ref: a98738de, when: {framework: dynamo-sglang, model-prefix: dsr1, precision: fp4}}
      - {ref: v1.0.29, when: {framework: dynamo-trt, model-prefix: kimik2.5, precision: fp4}}
      - {ref: sa-submission-q2-2026}
    weights:
      - {name: DeepSeek-R1-0528-NVFP4-v2, when: {model-prefix: dsr1, precision: fp4}}
      - {name: dsr1-0528-fp8, when: {model-prefix: dsr1, precision: fp8}}
      - {name: deepseek-v4-pro, when: {model-prefix: dsv4, precision: fp4}}
    edits:
      - {replace-max-attempts: 720}

  - name: b300-nv
    when: {gpu: b300}
    refs:
      - {ref: cam/sa-submission-q2-2026, when: {scenario: agentic-coding}}
      - {ref: aflowers/vllm-gb200-v0.20.0, when: {framework: dynamo-vllm, model-prefix: dsv4}}
      - {ref: v1.0.38, when: {framework: dynamo-sglang, model-prefix: dsv4, precision: fp4}}
      - {ref: v1.0.29, when: {settings: CONFIG_FILE=recipes/vllm/minimax-m3/b300-fp4/8k1k/mtp/*}}
      - {ref: v1.0.2, when: {settings: CONFIG_FILE=recipes/vllm/minimax-m3/b300-fp4/8k1k/*-tp1-*}}
      - {ref: sa-submission-q2-2026}
    weights:
      - {name: dsr1-fp4, when: {model-prefix: dsr1, precision: fp4}}
      - {name: dsr1-fp8, when: {model-prefix: dsr1, precision: fp8}}
      - {name: dsv4-pro, when: {framework: dynamo-vllm, model-prefix: dsv4, precision: fp4}}
    edits:
      - {mount: "/opt/ucx-no-ud:/usr/local/ucx"}

  - name: h200-dgxc-slurm
    when: {gpu: h200}
    refs:
      - {ref: v1.0.44, when: {scenario: agentic-coding, framework: dynamo-sglang, model-prefix: glm5.2}}
      - {ref: df5baa93, when: {scenario: agentic-coding, framework: vllm, model-prefix: kimik3}}
      - {ref: v1.0.38, when: {scenario: agentic-coding, framework: dynamo-sglang, model-prefix: dsv4}}
      - {ref: cam/sa-submission-q2-2026, when: {scenario: agentic-coding}}
      - {ref: sa-submission-q2-2026}
    edits:
      - {ready-timeout: 2h}

  - name: h100-dgxc-slurm
    when: {gpu: h100}
    refs:
      - {ref: cam/sa-submission-q2-2026, when: {scenario: agentic-coding}}
      - {ref: sa-submission-q2-2026}
    weights:
      - {name: dsr1-fp8, when: {model-prefix: dsr1, precision: fp8}}
    edits:
      - {beside: watchdog-timeout, set: {dist-timeout: 1800}}

  - name: any other
    refs:
      - {ref: main}
