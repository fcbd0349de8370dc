"""Keeping BLAS on the calling thread.

Chains already fill the cores, and a threaded product's bits depend on the number of threads.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ppl_core import forks

_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_LIFT_SECONDS = 5
_SINGLE_THREADED = 1
"""Of `enum BLAS_THREADING`, in vecLib/thread_api.h."""


class _Gate(ctypes.Structure):
    """The `ppl_gate` that kernels pass for each call. OpenBLAS has a lock that no fork frees."""

    _fields_ = (("calls", ctypes.c_int64), ("is_closed", ctypes.c_int64))

    def acquire(self) -> None:
        self.is_closed = True
        try:
            time.sleep(0)  # which is also a memory barrier
            while self.calls:
                time.sleep(0.001)
        except BaseException:  # Ctrl-C
            self.release()
            raise

    def release(self) -> None:
        self.is_closed = False


GATE = _Gate()
forks.hold_during_fork(GATE)
_lock = forks.awaited_lock()
_users: defaultdict[str, Counter[int]] = defaultdict(Counter)
"""For each library's file, how often each thread holds it."""
_originals: dict[str, tuple[Any, int]] = {}
"""Each library that is limited now, and the limit that it had."""


@functools.cache
def _libraries(has_scipy: bool) -> list[Any]:
    """Only loaded libraries are found, and SciPy brings its own; the search takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def accelerate() -> ctypes.CDLL | None:
    """Return Apple's BLAS if its threads can be set: from macOS 15, and not by threadpoolctl."""
    library = ctypes.CDLL(_ACCELERATE) if sys.platform == "darwin" else None
    return library if hasattr(library, "BLASSetThreading") else None


def _set_limit(library: Any, count: int) -> None:
    # From 3.8, threadpoolctl silently ignores all threads but the first that set OpenBLAS's limit.
    free_control = getattr(library, "clear_controlling_thread", lambda force: None)
    free_control(force=True)
    library.set_num_threads(count)
    free_control(force=True)


def _lift_unused() -> None:
    for path in [path for path in _originals if not _users[path]]:
        _set_limit(*_originals.pop(path))


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold this on every thread that calls BLAS. The last user lifts the limit."""
    this_thread = Counter([threading.get_ident()])
    with _lock:
        # An extension is listed only once it is loaded; its package is listed before that.
        has_scipy = any(f"scipy.linalg._fblas{x}" in sys.modules for x in ("", "_64"))
        libraries = _libraries(has_scipy)
        for library in libraries:
            if library.filepath not in _originals:
                _originals[library.filepath] = library, library.num_threads
            _set_limit(library, 1)  # by every user, since MKL and OpenMP keep a limit per thread
            _users[library.filepath] += this_thread
    if apple := accelerate():  # whose setting is this thread's alone
        before = apple.BLASGetThreading()
        apple.BLASSetThreading(_SINGLE_THREADED)
    try:
        yield
    finally:
        if apple:
            apple.BLASSetThreading(before)
        with _lock:
            for library in libraries:
                _users[library.filepath] -= this_thread
            _lift_unused()


def _forget_other_threads() -> None:
    for threads in _users.values():
        for thread in set(threads) - {threading.get_ident()}:
            del threads[thread]
    GATE.calls = 0  # of those that were turning back
    if not all(_users[path] for path in _originals):
        # NumPy's calls pass no gate. If one left that lock held, spare a child that needs no BLAS.
        (lifter := threading.Thread(target=_lift_unused, daemon=True)).start()
        lifter.join(_LIFT_SECONDS)


forks.after_fork(_forget_other_threads)
