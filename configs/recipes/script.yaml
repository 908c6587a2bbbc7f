# Runs InferenceX's own script for a point, unchanged: submit --recipe script.
# Each agent names its checkout with --inferencex-dir.
engine: script
use: [gsm8k] # for its minimums
