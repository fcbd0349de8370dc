"""Memory on a GPU. Copies wait for the kernels before them, and so report their failures."""

from __future__ import annotations

from typing import Self

import numpy as np

from ppl_core.cuda.bindings import CudaError, bindings
from ppl_core.cuda.device import Device
from ppl_core.kernel import address_of

SLACK_BYTES = 256
"""A warp may read this far past the end of an array."""
_WORTH_ASKING = 1 << 20
_WIDEST_PITCH = 2**31 - 1


class DeviceArray:
    """Bytes that start as zeros."""

    def __init__(self, device: Device, size: int, purpose: str) -> None:
        self.device, self.size = device, size
        if size >= _WORTH_ASKING and size > (free := device.free_memory()):
            raise CudaError(
                f"The {device.name} has {free / 2**30:.2f} GiB free, too little for {purpose} "
                f"({size / 2**30:.2f} GiB). End other programs on it, or use "
                '`device="cpu"`.'
            )
        pointer = device.call("cuMemAlloc", size + SLACK_BYTES)
        device.release_with(self, "cuMemFree", pointer)
        self.address = int(pointer)
        device.call("cuMemsetD8", pointer, 0, size + SLACK_BYTES)

    @classmethod
    def of(cls, device: Device, values: np.ndarray, purpose: str = "a table") -> Self:
        array = cls(device, values.nbytes, purpose)
        array.upload(values)
        return array

    def upload(self, values: np.ndarray, start: int = 0) -> None:
        """Copy a C-ordered array to `start` bytes in."""
        assert values.flags.c_contiguous and start + values.nbytes <= self.size
        if values.nbytes:
            self.device.call(
                "cuMemcpyHtoD", self.address + start, address_of(values), values.nbytes
            )

    def download(self, values: np.ndarray, start: int = 0) -> None:
        assert values.flags.c_contiguous and start + values.nbytes <= self.size
        if values.nbytes:
            self.device.call(
                "cuMemcpyDtoH", address_of(values), self.address + start, values.nbytes
            )

    def upload_rows(self, rows: np.ndarray, start: int, pitch: int) -> None:
        """Copy each of `rows`, which is C-ordered in itself, to places `pitch` bytes apart."""
        self._copy_rows(rows, start, pitch, "src", "dst")

    def download_rows(self, rows: np.ndarray, start: int, pitch: int) -> None:
        self._copy_rows(rows, start, pitch, "dst", "src")

    def _copy_rows(self, rows: np.ndarray, start: int, pitch: int, host: str, device: str) -> None:
        if not rows.nbytes:
            return
        width = rows[0].nbytes
        assert rows[0].flags.c_contiguous and start + (len(rows) - 1) * pitch + width <= self.size
        if len(rows) == 1 or max(pitch, rows.strides[0]) > _WIDEST_PITCH:
            for number, row in enumerate(rows):
                (self.upload if host == "src" else self.download)(row, start + number * pitch)
            return
        driver = bindings("driver")
        copy = driver.CUDA_MEMCPY2D()
        for name, value in {
            f"{host}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_HOST,
            f"{host}Host": address_of(rows),
            f"{host}Pitch": rows.strides[0],
            f"{device}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_DEVICE,
            f"{device}Device": self.address + start,
            f"{device}Pitch": pitch,
            "WidthInBytes": width,
            "Height": len(rows),
        }.items():
            setattr(copy, name, value)
        self.device.call("cuMemcpy2DUnaligned", copy)
