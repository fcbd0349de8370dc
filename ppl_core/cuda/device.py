"""One GPU, and calls to the driver in its context."""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from typing import Any

from ppl_core.cuda import nvrtc
from ppl_core.cuda.bindings import USE_CUDA_12, CudaError, bindings, call_driver


class Device:
    """Uses the primary context, and leaves each thread's current one as it found it."""

    def __init__(self, number: int) -> None:
        call_driver("cuInit", 0)
        count = call_driver("cuDeviceGetCount")
        if number >= count:
            raise CudaError(
                f'There is no "cuda:{number}": this process sees {count} GPU{"s" * (count != 1)}, '
                "numbered from 0. Check CUDA_VISIBLE_DEVICES."
            )
        self._handle = call_driver("cuDeviceGet", number)
        self.name: str = call_driver("cuDeviceGetName", 256, self._handle).split(b"\0")[0].decode()
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        self.cache_size = self._attribute("L2_CACHE_SIZE")
        self.driver_version = divmod(call_driver("cuDriverGetVersion") // 10, 100)
        """The latest CUDA that the driver supports."""
        self._check_versions()
        self._context = call_driver("cuDevicePrimaryCtxRetain", self._handle)

    def _attribute(self, name: str) -> int:
        attribute = getattr(bindings("driver").CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call_driver("cuDeviceGetAttribute", attribute, self._handle)

    def _check_versions(self) -> None:
        compiler, driver = nvrtc.version()[0], self.driver_version[0]
        capability = f"The {self.name} has compute capability {self.architecture / 10}"
        if self.architecture < 70:
            raise CudaError(f"{capability}, and ppl needs 7.0 or later.")
        if driver < 12:
            raise CudaError(f"The driver supports CUDA {driver}. Upgrade it to 525 or later.")
        if driver < compiler:
            raise CudaError(
                f"The driver supports CUDA {driver}, but NVRTC is from CUDA {compiler}. Upgrade "
                f"the driver, or run {USE_CUDA_12}."
            )
        if self.architecture not in (known := nvrtc.architectures()):
            newer = "`pip install --upgrade 'ppl-fused[cuda13]' nvidia-cuda-nvrtc`"
            remedy = USE_CUDA_12 if self.architecture < min(known) else newer
            raise CudaError(f"{capability}, which NVRTC {compiler} does not know. Run {remedy}.")

    def call(self, name: str, *args: Any) -> Any:
        call_driver("cuCtxPushCurrent", self._context)
        try:
            return call_driver(name, *args)
        finally:
            with contextlib.suppress(CudaError):  # After a failed kernel, keep the first error.
                call_driver("cuCtxPopCurrent")

    def release_with(self, owner: object, name: str, handle: Any) -> None:
        """Call the driver's function `name` on a handle once its owner is gone."""

        def release(process: int) -> None:
            if os.getpid() == process:
                with contextlib.suppress(CudaError):  # A failed kernel has freed everything.
                    self.call(name, handle)

        weakref.finalize(owner, release, os.getpid()).atexit = False

    def free_memory(self) -> int:
        return self.call("cuMemGetInfo")[0]


@functools.cache
def _opened(number: int, process: int) -> Device:
    return Device(number)


def open_device(device: str) -> Device:
    """Return the GPU named "cuda" or "cuda:N", or raise `CudaError`."""
    return _opened(int(device.partition(":")[2] or 0), os.getpid())
