# Older MEC firmware cannot reclaim RCCL's scratch memory. An unknown version
# reads as 0, and so gets the workaround.
when:
  - if: host.mec_firmware < 177
    env: {HSA_NO_SCRATCH_RECLAIM: 1}
