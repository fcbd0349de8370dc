"""SciPy's BLAS and LAPACK, as routines that kernels call by pointer."""

from __future__ import annotations

import ctypes
import importlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Fortran:
    """A routine of `scipy.linalg.cython_blas` or `cython_lapack`; its integers have 32 bits."""

    library: str
    name: str
    uses_blas = True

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
