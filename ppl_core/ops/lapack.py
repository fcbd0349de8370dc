"""SciPy's BLAS and LAPACK, as routines that kernels call by pointer."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
from collections.abc import Sequence
from dataclasses import dataclass

from ppl_core.blas_threads import single_threaded_blas


@dataclass(frozen=True)
class Fortran:
    """A routine of `scipy.linalg.cython_blas` or `cython_lapack`; its integers have 32 bits."""

    library: str
    name: str

    def link(self, errors: list[BaseException]) -> tuple[int, object]:
        module = importlib.import_module(f"scipy.linalg.cython_{self.library}")
        capsule = module.__pyx_capi__[self.name]
        name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
        return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature), module


def blas(name: str) -> Fortran:
    return Fortran("blas", name)


def lapack(name: str) -> Fortran:
    return Fortran("lapack", name)


def one_blas_thread(routines: Sequence[object]) -> contextlib.AbstractContextManager[None]:
    """Keep BLAS on the calling thread while a kernel with these routines runs."""
    needed = any(isinstance(routine, Fortran) for routine in routines)
    return single_threaded_blas() if needed else contextlib.nullcontext()
