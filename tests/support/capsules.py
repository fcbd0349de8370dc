"""Putting another function in the place of one of SciPy's BLAS or LAPACK."""

import ctypes
import re

_names = []
"""A capsule does not copy its name."""


def replace_routine(monkeypatch, module, name, address, integer=b"int"):
    api = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    _names.append(re.sub(rb"\bint\b", integer, name_of(module.__pyx_capi__[name])))
    capsule = new(("PyCapsule_New", api))(address, _names[-1], None)
    monkeypatch.setitem(module.__pyx_capi__, name, capsule)
