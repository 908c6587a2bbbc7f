"""Runs the Python of vLLM's CUDA build on a CPU: no compiled kernels, and attention that computes nothing."""

import torch
from vllm.platforms.cpu import CpuPlatform

KV_CACHE_BYTES = 64 << 20


class Platform(CpuPlatform):
    @classmethod
    def check_and_update_config(cls, config):
        config.compilation_config.level = 0
        config.compilation_config.custom_ops = ["none"]
        super().check_and_update_config(config)
        config.cache_config.cpu_kvcache_space_bytes = KV_CACHE_BYTES


def patch():
    """vLLM calls this in each of its processes; see entry_points.txt."""
    from vllm.v1.attention.backends.cpu_attn import TorchSDPABackendImpl

    TorchSDPABackendImpl.forward = lambda self, layer, query, *args, **kwargs: query
    torch.ops._C_utils.init_cpu_threads_env = lambda *args: ""
    torch.set_num_threads(1)
