# Mean tokens accepted per step with 1, 2, ... draft tokens, thinking on.
# The figures are InferenceX's, measured with SPEED-Bench on coding prompts.
kimi-k2.5-eagle3: [1.83, 2.43, 2.88, 3.24, 3.46, 3.62, 3.71, 3.77]
# With probabilistic drafts and block rejection sampling.
kimi-k3-dspark: [1.85, 2.51, 3.00, 3.36, 3.62, 3.75, 3.84, 4.00]
dsv4-mtp: [1.79, 2.27, 2.49, 2.54, 2.55, 2.55, 2.54, 2.58]
minimax-m3-eagle3-gqa: [1.79, 2.39, 2.78, 3.02, 3.21, 3.30, 3.52, 3.51]
qwen3.5-mtp: [1.93, 2.73, 3.39, 3.97, 4.41, 4.80, 5.04, 5.21]
