# Mean tokens accepted per step with 1, 2, ... draft tokens, thinking on.
# The figures are InferenceX's, measured with SPEED-Bench on coding prompts.
kimi-k2.5-eagle3: [1.83, 2.43, 2.88, 3.24, 3.46, 3.62, 3.71, 3.77]
# With probabilistic drafts and block rejection sampling.
kimi-k3-dspark: [1.85, 2.51, 3.00, 3.36, 3.62, 3.75, 3.84, 4.00]
