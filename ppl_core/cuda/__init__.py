"""Kernels on an NVIDIA GPU: NVRTC, the driver, and device memory. Importing it touches neither."""

from ppl_core.cuda.bindings import CudaError
from ppl_core.cuda.device import Device, open_device
from ppl_core.cuda.kernels import DeviceFunction, DeviceKernel
from ppl_core.cuda.launching import Graph, Launch, Module
from ppl_core.cuda.memory import DeviceArray

__all__ = [
    "CudaError",
    "Device",
    "DeviceArray",
    "DeviceFunction",
    "DeviceKernel",
    "Graph",
    "Launch",
    "Module",
    "open_device",
]
