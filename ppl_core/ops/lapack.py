"""SciPy's BLAS and LAPACK, as routines that kernels call by pointer."""

from __future__ import annotations

import ctypes
import importlib
import re
import sys
from dataclasses import dataclass

from ppl_core.blas_threads import GATE

_ARGUMENTS = {
    "dgemm": "cciiiddididdi",
    "dtrsm": "cccciiddidi",
    "dpotrf": "cidii",
    "dgetrf": "iidiii",
    "dgetrs": "ciidiidii",
    "dsyevd": "ccididdiiii",
    "dgesdd": "ciididdididiii",
}
"""As ppl_lapack.h declares them: pointers to characters, integers and doubles."""
_TYPES = {
    "c": "char",
    "i": "(int|int64_t)" if sys.byteorder == "little" else "int",  # see ppl_fortran_int
    "d": r"(double|__pyx_t_\w+_d)",  # Cython's name for SciPy's typedef
}


@dataclass(frozen=True)
class Fortran:
    """A routine of `scipy.linalg.cython_blas` or `cython_lapack`."""

    library: str
    name: str
    uses_blas = True

    def link(self, errors: list[BaseException]) -> tuple[int, object]:
        module = importlib.import_module(f"scipy.linalg.cython_{self.library}")
        capsule = module.__pyx_capi__[self.name]
        name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
        arguments = ", ".join(rf"{_TYPES[kind]} \*" for kind in _ARGUMENTS[self.name])
        if not re.fullmatch(rf"void \({arguments}\)", signature.decode()):
            raise ImportError(
                f"ppl cannot call `{self.name}` of this SciPy, whose signature is "
                f"`{signature.decode()}`. Install SciPy's own wheel: "
                "`pip install --force-reinstall --only-binary scipy scipy`"
            )
        function = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
        routine = (ctypes.c_void_p * 2)(function, ctypes.addressof(GATE))  # a `ppl_routine`
        return ctypes.addressof(routine), (routine, module)


def blas(name: str) -> Fortran:
    return Fortran("blas", name)


def lapack(name: str) -> Fortran:
    return Fortran("lapack", name)
