# GSM8K through lm-eval, held to InferenceX's minimums.
vars:
  gsm8k_context: "$(max_model_len > 0 ? max_model_len : 20480)"
  gsm8k_output: "$(min(16384, gsm8k_context > 4096 ? gsm8k_context - 4096 : div(gsm8k_context, 2)))"
eval:
  name: gsm8k
  format: lm-eval
  minimum: "$({dsr1: 0.91, dsv4: 0.91, glm5: 0.94, 'glm5.1': 0.93, gptoss: 0.91, 'minimaxm2.5': 0.92, 'qwen3.5': 0.94}[model_prefix] ?? 0.90)"
  install:
    - {pip: ["lm-eval[api]==0.4.12"], unless-import: lm_eval}
  files:
    # A chat model does not end on "#### 42" unless it is asked to.
    tasks/gsm8k.yaml:
      task: gsm8k_chat
      dataset_path: openai/gsm8k
      dataset_name: main
      output_type: generate_until
      fewshot_split: train
      test_split: test
      num_fewshot: 5
      doc_to_text: "Question: {{question}}\nFinish with a line that holds #### and then the number.\nAnswer:"
      doc_to_target: "{{answer}}"
      generation_kwargs: {until: [</s>, <|im_end|>], do_sample: false}
      filter_list:
        - name: final-answer
          filter: [{function: regex, regex_pattern: '#### *\$?(-?[0-9.,]+)', group_select: -1}, {function: take_first}]
      metric_list:
        - {metric: exact_match, aggregation: mean, higher_is_better: true, regexes_to_ignore: [",", '(?s).*#### ', '\.$']}
  run:
    - - python3
      - -m
      - lm_eval
      - --model=local-chat-completions
      - --model_args=model=$(served_name),base_url=http://127.0.0.1:${PORT}/v1/chat/completions,api_key=none,num_concurrent=$(conc),max_length=$(gsm8k_context),max_retries=5,timeout=1800,tokenized_requests=False
      - --gen_kwargs=max_tokens=$(gsm8k_output),temperature=0,top_p=1
      - --apply_chat_template
      - --include_path=${RESULT_DIR}/tasks
      - --tasks=gsm8k_chat
      - --log_samples
      - --output_path=.
      - "$(eval_limit > 0 ? '--limit=' + string(eval_limit) : nil)"
