"""A generated kernel's data on a GPU, and running it there as a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl_core import forks
from ppl_core.cuda.device import open_device
from ppl_core.cuda.launching import MOST_WARPS, Module
from ppl_core.cuda.memory import DeviceArray
from ppl_core.kernel import BAD_INDEX, Kernel

_STATUS_START = 3 * 8
"""In `ppl_call`."""


def function_source(kernel: Kernel) -> str:
    return f'{kernel.source}\n#include "ppl_launch_cuda.h"\n'


class DeviceKernel:
    """`address` points to the kernel's `ppl_kernel` struct. Its code is the caller's to load."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.device = kernel, open_device(kernel.device)
        self._arrays = [DeviceArray.of(self.device, x, "the model's data") for x in kernel.arrays]
        self._tables: list[DeviceArray] = []
        sizes, chunk_counts = self.table(kernel.sizes), self.table(kernel.chunk_counts)
        arrays = self.table(kernel.array_tables([array.address for array in self._arrays]))
        self.address = self.table(kernel.structs((0, 0), sizes, arrays, 0, chunk_counts))

    def table(self, numbers: Sequence[int] | np.ndarray) -> int:
        self._tables.append(DeviceArray.of(self.device, np.array(numbers, np.int64)))
        return self._tables[-1].address

    def raise_for(self, status: int) -> None:
        if status & BAD_INDEX:
            raise IndexError("an index computed from the inputs is out of range")


class DeviceFunction:
    """Copies arguments in, spreads each phase's chunks over the GPU, and copies results out."""

    def __init__(self, kernel: Kernel) -> None:
        self._loaded = loaded = DeviceKernel(kernel)
        device, specs = loaded.device, kernel.inputs + kernel.outputs
        self._io = [DeviceArray(device, 8 * spec.size, "an argument or a result") for spec in specs]
        self._work = DeviceArray(device, 8 * kernel.workspace_size, "a function's workspace")
        io = loaded.table([array.address for array in self._io])
        self._call = DeviceArray.of(
            device, np.array([loaded.address, io, self._work.address, 0], np.int64)
        )
        module = Module(device, function_source(kernel))
        self.launches = [
            module.launch("ppl_launch", chunks, self._call.address, phase, block=MOST_WARPS)
            for phase, chunks in enumerate(kernel.chunk_counts)
        ]
        self._lock = forks.Lock()

    def __call__(self, *values: Any) -> Sequence[np.ndarray]:
        kernel, status = self._loaded.kernel, np.zeros(1, np.int64)
        outputs = [np.empty(spec.shape, spec.storage) for spec in kernel.outputs]
        with self._lock:
            for value, spec, array in zip(values, kernel.inputs, self._io, strict=False):
                array.upload(np.ascontiguousarray(np.broadcast_to(value, spec.shape), spec.storage))
            self._call.upload(status, _STATUS_START)
            for launch in self.launches:
                launch()
            self._call.download(status, _STATUS_START)
            self._loaded.raise_for(int(status[0]))
            for output, array in zip(outputs, self._io[len(kernel.inputs) :], strict=True):
                array.download(output)
        pairs = zip(outputs, kernel.outputs, strict=True)
        return [output.astype(spec.dtype, copy=False) for output, spec in pairs]
