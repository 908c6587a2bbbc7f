# SWE-bench Lite with mini-swe-agent. Its sandboxes and the scoring run on
# Modal, so the agent needs MODAL_TOKEN_ID and MODAL_TOKEN_SECRET.
eval:
  name: swebench-lite
  format: swebench
  minimum: 0.50
  timeout: 8h
  install:
    - pip: [mini-swe-agent==2.4.5, "swe-rex[modal]==1.4.0", swebench==4.1.0]
  files:
    swebench-overrides.yaml:
      agent: {step_limit: 250, cost_limit: 0}
      model:
        model_name: openai/$(served_name)
        cost_tracking: ignore_errors
        model_kwargs: {api_base: "http://127.0.0.1:${PORT}/v1", api_key: none, temperature: 0, tool_choice: auto, parallel_tool_calls: false}
  run:
    - [mini-extra, swebench, --subset=lite, --split=test, --environment-class=swerex_modal, --workers=$(conc), --output=.,
      --config=swebench.yaml, "--config=${RESULT_DIR}/swebench-overrides.yaml", "$(eval_limit > 0 ? '--slice=0:' + string(eval_limit) : nil)"]
    - [python3, -m, swebench.harness.run_evaluation, --dataset_name=princeton-nlp/SWE-bench_Lite, --predictions_path=preds.json, --run_id=report, --modal=true]
