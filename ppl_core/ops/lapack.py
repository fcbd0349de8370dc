"""SciPy's BLAS and LAPACK, as routines that kernels call by pointer."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any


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


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (only libraries that are loaded are found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SharedLimit:
    """The limit is the whole process's, so the first user sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


_LIMIT = _SharedLimit()


def one_blas_thread(routines: Sequence[object]) -> contextlib.AbstractContextManager[None]:
    """Keep BLAS on the calling thread while a kernel with these routines runs.

    Chains already fill the cores, and a threaded product's bits depend on the number of threads.
    """
    needed = any(isinstance(routine, Fortran) for routine in routines)
    return _LIMIT.held() if needed else contextlib.nullcontext()
