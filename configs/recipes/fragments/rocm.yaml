# What every vLLM job on an AMD host needs.
env:
  HIP_VISIBLE_DEVICES: ${ROCR_VISIBLE_DEVICES}
