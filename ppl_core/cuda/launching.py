"""Loading and launching GPU kernels. All run in order, on the default stream."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ppl_core.cuda import nvrtc
from ppl_core.cuda.bindings import bindings
from ppl_core.cuda.device import Device

LANES = 32
MOST_WARPS = 4
"""In a block, as in `ppl_lanes_cuda.h`."""
_DEFAULT_STREAM = 0


class Module:
    """Compiled source. Each of its kernels takes an address and a number."""

    def __init__(self, device: Device, source: str, include_dirs: tuple[Path, ...] = ()) -> None:
        self.device = device
        image = nvrtc.cubin(source, device.architecture, include_dirs)
        self._handle = device.call("cuModuleLoadData", image)
        device.release_with(self, "cuModuleUnload", self._handle)

    def launch(
        self, name: str, warps: int, address: int, number: int = 0, *, block: int = 1
    ) -> Launch:
        """Prepare to run a kernel on at least `warps` warps, in blocks of `block` of them."""
        function = self.device.call("cuModuleGetFunction", self._handle, name.encode())
        return Launch(self, function, -(-warps // block), block * LANES, (address, number))


class Launch(NamedTuple):
    module: Module
    function: Any
    blocks: int
    threads: int
    arguments: tuple[int, int]

    def __call__(self, stream: Any = _DEFAULT_STREAM) -> None:
        """Start the kernel and return."""
        shape = (self.blocks, 1, 1, self.threads, 1, 1)
        parameters = (self.arguments, (ctypes.c_void_p, ctypes.c_longlong))
        self.module.device.call("cuLaunchKernel", self.function, *shape, 0, stream, parameters, 0)


class Graph:
    """A sequence of launches that the GPU replays at one request."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches = launches  # and so their modules
        device = self._device = launches[0].module.device
        driver = bindings("driver")
        stream = device.call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        device.release_with(self, "cuStreamDestroy", stream)
        # In any other mode, the garbage collector would ruin the capture by freeing memory.
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        device.call("cuStreamBeginCapture", stream, mode)
        try:
            for launch in launches:
                launch(stream)
        finally:
            graph = device.call("cuStreamEndCapture", stream)
            device.release_with(self, "cuGraphDestroy", graph)
        self._executable = device.call("cuGraphInstantiate", graph, 0)
        device.release_with(self, "cuGraphExecDestroy", self._executable)

    def __call__(self) -> None:
        self._device.call("cuGraphLaunch", self._executable, _DEFAULT_STREAM)
