# What every vLLM job on an AMD host needs.
env:
  HIP_VISIBLE_DEVICES: ${ROCR_VISIBLE_DEVICES}
when:
  # Older MEC firmware cannot reclaim RCCL's scratch memory. An unknown version
  # reads as 0, and so gets the workaround.
  - if: host.mec_firmware < 177
    env: {HSA_NO_SCRATCH_RECLAIM: 1}
