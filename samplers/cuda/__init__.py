"""The sampler on an NVIDIA GPU. Its NUTS and warm-up are the C source that the CPU runs."""

from samplers.cuda.engine import DeviceJob

__all__ = ["DeviceJob"]
