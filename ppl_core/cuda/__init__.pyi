from . import nvrtc as nvrtc
from .bindings import CudaError as CudaError
from .device import Device as Device, open_device as open_device
from .kernels import DeviceFunction as DeviceFunction, DeviceKernel as DeviceKernel
from .launching import Graph as Graph, Launch as Launch, Module as Module
from .memory import DeviceArray as DeviceArray
