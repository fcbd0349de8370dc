"""Builds of SciPy and of BLAS other than the one that is installed."""

import ctypes
import functools
import threading
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import cython_blas, cython_lapack

import ppl.math as pt
from ppl_core import blas_threads, native
from ppl_core.function import function
from ppl_core.ops import linalg
from ppl_core.ops.lapack import lapack
from tests.support.capsules import replace_routine

ROUTINES = {
    cython_blas: ["dgemm", "dtrsm"],
    cython_lapack: ["dpotrf", "dgetrf", "dgetrs", "dsyevd", "dgesdd"],
}


def test_one_kernel_serves_integers_of_32_and_of_64_bits(monkeypatch):
    """NumPy's wheels hold an OpenBLAS with 64, which takes the place of SciPy's."""
    paths = list(Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64_*"))
    if not paths:
        pytest.skip("needs NumPy's own OpenBLAS")
    n = linalg.LARGEST_INLINE + 3
    monkeypatch.setattr(linalg, "LARGEST_INLINE_CHOLESKY", n - 1)
    g = np.random.default_rng(0).normal(size=(4, n, n))
    g[1], g[3, :, 0] = -g[0], 0  # so that a determinant has each sign
    a = g @ g.mT + np.eye(n)

    def outputs(m, a, g):
        factor = m.linalg.cholesky(a)
        lower = functools.partial(m.solve_triangular, lower=True) if m is pt else np.linalg.solve
        solved = [factor, lower(factor, g), m.linalg.solve(g[:3], a[:3]), *m.linalg.slogdet(g)]
        return [*solved, m.linalg.eigvalsh(a), m.linalg.pinv(g[0, :9]), a @ g]

    inputs = [pt.tensor(name, shape=g.shape) for name in "ag"]
    narrow = function(inputs, outputs(pt, *inputs))(a, g)
    library = ctypes.CDLL(paths[0])
    for module, names in ROUTINES.items():
        for name in names:
            replace_routine(monkeypatch, module, name, library[f"scipy_{name}_64_"], b"int64_t")
    wide = function(inputs, outputs(pt, *inputs))(a, g)
    assert set(wide[3]) == {-1, 0, 1}
    for results in (narrow, wide):
        for result, expected in zip(results, outputs(np, a, g), strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-9)


def test_routine_with_an_unknown_signature_is_refused(monkeypatch):
    replace_routine(monkeypatch, cython_lapack, "dpotrf", 1, b"short")
    with pytest.raises(ImportError, match=r"`dpotrf`.*short \*.*pip install"):
        lapack("dpotrf").link([])


def test_accelerate_is_limited_on_each_thread_and_then_set_back(monkeypatch):
    """Against a library that does what Apple's thread_api.h says. Accelerate is not run."""
    library = native.load("""
        #include "ppl_abi.h"
        static _Thread_local unsigned threading;
        PPL_EXPORT int set(unsigned x) { return x > 1 ? -1 : (threading = x, 0); }
        PPL_EXPORT unsigned get(void) { return threading; }
    """)

    class Accelerate:
        BLASSetThreading = library.function("set", "int(*)(unsigned)")
        BLASGetThreading = library.function("get", "unsigned(*)(void)")

    def note_settings():
        seen.append(Accelerate.BLASGetThreading())
        with blas_threads.single_threaded_blas():
            seen.append(Accelerate.BLASGetThreading())
        seen.append(Accelerate.BLASGetThreading())

    seen = []
    monkeypatch.setattr(blas_threads, "accelerate", lambda: Accelerate)
    with blas_threads.single_threaded_blas():
        (other := threading.Thread(target=note_settings)).start()
        other.join()
        note_settings()
    assert (*seen, Accelerate.BLASGetThreading()) == (0, 1, 0, 1, 1, 1, 0)
