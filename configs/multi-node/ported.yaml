# The scripts of InferenceX (at 843c6254) whose work gpusweep does itself for a multi-node row, each with the
# start of its SHA-256. After bringing the tables here and internal/recipes up to a changed script, renew its hash.

benchmarks/multi_node/agentic_srt.sh: 9f68b35323b1
benchmarks/multi_node/agentic/dsv4_fp4_mi355x_sglang-disagg.sh: 8f10676651ea
benchmarks/multi_node/dsr1_fp4_mi355x_sglang-disagg.sh: d33f82d5fee4
benchmarks/multi_node/dsr1_fp8_mi355x_sglang-disagg.sh: f4d64450d453
benchmarks/multi_node/dsv4_fp4_mi355x_atom-disagg.sh: d33f82d5fee4
benchmarks/multi_node/dsv4_fp4_mi355x_sglang-disagg.sh: d33f82d5fee4
benchmarks/multi_node/qwen3.5_fp4_mi355x_sglang-disagg.sh: 07196f57a06e
benchmarks/multi_node/qwen3.5_fp8_mi355x_sglang-disagg.sh: 07196f57a06e
benchmarks/multi_node/amd_utils/bench.sh: c9457f108f03
benchmarks/multi_node/amd_utils/env.sh: 01fb538b7fb8
benchmarks/multi_node/amd_utils/env_atom.sh: b8bd0242300e
benchmarks/multi_node/amd_utils/job.slurm: 0924f4a80511
benchmarks/multi_node/amd_utils/server.sh: ddc4cfa13441
benchmarks/multi_node/amd_utils/server_atom.sh: 8914061ec27d
benchmarks/multi_node/amd_utils/server_sglang.sh: cbc27bc40227
benchmarks/multi_node/amd_utils/setup_deps.sh: ebcb3e963ce5
benchmarks/multi_node/amd_utils/submit.sh: cb29043218b6
benchmarks/multi_node/amd_utils/trace_replay.sh: 7ecc11d181da
runners/launch_b200-dgxc.sh: e9fa7ad56a94
runners/launch_b200-nscale-slurm.sh: d067f314feaf
runners/launch_b300-nv.sh: a8598702ac55
runners/launch_gb200-nv.sh: 1d012dceebca
runners/launch_gb300-nv.sh: 67ad2ea5c261
runners/launch_h100-dgxc-slurm.sh: e9e4fd7adebd
runners/launch_h200-dgxc-slurm.sh: 0698bf2af7d1
runners/launch_mi355x-amds.sh: b798c5a328e3
