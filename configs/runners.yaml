# Labels that configs name as their runner. An agent joins one with --label.
labels:
  cluster:b300-nv: [b300-001, b300-002, b300-003]
  cluster:b300-disagg: [b300-101, b300-102, b300-103, b300-104]
  cluster:mi355x-amds: [mia1-p01-g09, mia1-p01-g10, mia1-p01-g11, mia1-p01-g12]
  cluster:local: [localhost]
  cluster:cpu: [localhost]
# KV offload budgets are a share of this memory.
hardware:
  cluster:b300-nv: {available-cpu-dram-mib: 2_964_436, gpus-per-node: 8}
  cluster:b300-disagg: {available-cpu-dram-mib: 2_964_436, gpus-per-node: 8}
  cluster:mi355x-amds: {available-cpu-dram-mib: 3_095_781, gpus-per-node: 8}
