"""A kernel as plain data, and the same kernel loaded into this process."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ppl_core import native
from ppl_core.blas_threads import single_threaded_blas

ALIGNMENT = 64
SLACK = 8
"""Elements that a kernel may read past the end of an array."""

OK, BAD_INDEX, CALLBACK_FAILED = 0, 1, 2


class Routine(Protocol):
    """Code outside the kernel that it calls through a pointer."""

    @property
    def uses_blas(self) -> bool: ...

    def link(self, errors: list[BaseException]) -> tuple[int, object]:
        """Return its address and whatever must stay alive; it reports failures in `errors`."""


@dataclass(frozen=True)
class ArraySpec:
    """An input or output. In memory a bool is an int64, 0 or 1."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> str:
        return "float64" if self.dtype == "float64" else "int64"


@dataclass(frozen=True, eq=False)
class Kernel:
    """Source and staged data: all that another process or CPU needs to run a graph."""

    source: str
    inputs: tuple[ArraySpec, ...]
    outputs: tuple[ArraySpec, ...]
    sizes: tuple[int, ...] = ()
    arrays: tuple[np.ndarray, ...] = ()
    routines: tuple[Routine, ...] = ()
    workspace_size: int = 0
    """In 8-byte elements."""
    chunk_counts: tuple[int, ...] = (1,)
    cost: float = 0.0
    """The time of a run, estimated from counts alone, in operations on one lane of a vector."""
    operations: float = 0.0
    """The arithmetic of a run, in additions, with nothing for how well it fills the lanes."""
    device: str = "cpu"
    """What it is for. `ppl_core.cuda` loads a kernel for any other device."""
    datasets: int = 1
    """Each array has the data of so many, end to end. Loaded, each has a struct of its own."""

    @property
    def form(self) -> Hashable:
        """What kernels must share to be stacked: all but the values of their data."""
        return tuple({**vars(self), "arrays": tuple([x.size for x in self.arrays])}.values())

    def array_tables(self, addresses: Sequence[int]) -> np.ndarray:
        """From the address of each array to a row of addresses for each data set."""
        steps = np.array([x.nbytes // self.datasets for x in self.arrays], np.int64)
        return np.array(addresses, np.int64) + np.arange(self.datasets)[:, None] * steps

    def structs(
        self, code: Sequence[int], sizes: int, array_tables: int, routines: int, chunk_counts: int
    ) -> np.ndarray:
        """Return a `ppl_kernel` for each data set, given the addresses of what they point to."""
        step, phases = 8 * len(self.arrays), len(self.chunk_counts)
        tables = [array_tables + k * step for k in range(self.datasets)]
        return np.array(
            [[*code, sizes, x, routines, phases, chunk_counts] for x in tables], np.int64
        )

    def load(self, lanes: int | None = None) -> LoadedKernel:
        """Compile for this CPU, unless the code is cached."""
        return LoadedKernel(self, lanes)


def stacked(kernels: Sequence[Kernel]) -> Kernel:
    """Join kernels of one form into one that has the data of all."""
    arrays = []
    for parts in zip(*[kernel.arrays for kernel in kernels], strict=True):
        size, line = parts[0].size, ALIGNMENT // 8
        room = (size + SLACK + line - 1) // line * line
        arrays.append(aligned_zeros(len(parts) * room, parts[0].dtype.name))
        arrays[-1].reshape(len(parts), room)[:, :size] = parts
    return replace(kernels[0], arrays=tuple(arrays), datasets=len(kernels))


def aligned_zeros(size: int, dtype: str = "float64") -> np.ndarray:
    """Return a flat array of 8-byte elements that starts on a cache line, with slack behind it."""
    raw = np.zeros(size + SLACK + ALIGNMENT // 8, dtype)
    start = -address_of(raw) % ALIGNMENT // 8
    return raw[start : start + size]


def aligned_copy(values: np.ndarray, dtype: str) -> np.ndarray:
    copy = aligned_zeros(values.size, dtype)
    copy.reshape(values.shape)[...] = values
    return copy


def address_of(array: np.ndarray) -> int:
    return array.ctypes.data


class LoadedKernel:
    """Runs a kernel. `address` points to its `ppl_kernel` struct, for native callers."""

    def __init__(self, kernel: Kernel, lanes: int | None = None) -> None:
        self.kernel = kernel
        self._library = native.load(kernel.source, lanes=lanes)
        self._errors: list[BaseException] = []
        self._links = [routine.link(self._errors) for routine in kernel.routines]
        # Unpickled arrays have lost their alignment.
        self._arrays = [
            array if address_of(array) % ALIGNMENT == 0 else aligned_copy(array, array.dtype.name)
            for array in kernel.arrays
        ]
        self._tables = [
            np.array(table, np.int64)
            for table in (
                kernel.sizes,
                kernel.array_tables([address_of(array) for array in self._arrays]),
                [address for address, _ in self._links],
                kernel.chunk_counts,
            )
        ]
        code = self._library.address("ppl_run"), self._library.address("ppl_run_chunks")
        self._structs = kernel.structs(code, *map(address_of, self._tables))
        self.address = address_of(self._structs)
        self.run = self._library.function("ppl_run", "int(*)(intptr_t, intptr_t, intptr_t)")

    def running(self) -> AbstractContextManager[None]:
        """Hold this while the kernel runs, to keep any BLAS that it calls on one thread."""
        uses_blas = any(routine.uses_blas for routine in self.kernel.routines)
        return single_threaded_blas() if uses_blas else nullcontext()

    def new_workspace(self) -> np.ndarray:
        return aligned_zeros(self.kernel.workspace_size)

    @property
    def has_failed(self) -> bool:
        """Whether one of its routines has an error to raise."""
        return bool(self._errors)

    def raise_for(self, status: int) -> None:
        """Raise what a kernel's status stands for."""
        if status & CALLBACK_FAILED:
            error = self._errors[0]
            self._errors.clear()
            raise error
        if status & BAD_INDEX:
            raise IndexError("an index computed from the inputs is out of range")

    def prepared(self, *values: Any) -> PreparedCall:
        return PreparedCall(self, values)

    def __call__(self, *values: Any) -> Sequence[np.ndarray]:
        call = self.prepared(*values)
        with self.running():
            self.raise_for(call())
        pairs = zip(call.outputs, self.kernel.outputs, strict=True)
        return [output.astype(spec.dtype, copy=False) for output, spec in pairs]


class PreparedCall:
    """A kernel with its own buffers: calling it runs the kernel and returns the status."""

    def __init__(self, loaded: LoadedKernel, values: Sequence[Any]) -> None:
        kernel, self._loaded = loaded.kernel, loaded
        self.inputs = [
            aligned_copy(np.broadcast_to(value, spec.shape), spec.storage)
            for value, spec in zip(values, kernel.inputs, strict=True)
        ]
        self.outputs = [np.empty(spec.shape, spec.storage) for spec in kernel.outputs]
        self._io = np.array([address_of(x) for x in self.inputs + self.outputs], np.int64)
        self._workspace = loaded.new_workspace()
        self.arguments = (loaded.address, address_of(self._io), address_of(self._workspace))

    def __call__(self) -> int:
        return self._loaded.run(*self.arguments)
