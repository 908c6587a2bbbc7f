# The client's side of a multi-node row whose servers come from an srt-slurm recipe or from AMD's files.
# Replace this file, with --recipes, to give such rows another eval, corpus or stall timeout.
engine: none
use: [gsm8k]
