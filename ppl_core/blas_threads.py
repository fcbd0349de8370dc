"""Keeping BLAS on the calling thread.

Chains already fill the cores, and a threaded product's bits depend on the number of threads.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

_lock = threading.Lock()
_users: Counter[str] = Counter()
_original_limits: dict[str, int] = {}


@functools.cache
def _libraries(has_scipy: bool) -> list[Any]:
    """Only loaded libraries are found, and SciPy brings its own; the search takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limit(library: Any, count: int) -> None:
    # From 3.8, threadpoolctl silently ignores all threads but the first that set OpenBLAS's limit.
    free_control = getattr(library, "clear_controlling_thread", lambda force: None)
    free_control(force=True)
    library.set_num_threads(count)
    free_control(force=True)


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold this on every thread that calls BLAS. The last user lifts the limit."""
    with _lock:
        # An extension is listed only once it is loaded; its package is listed before that.
        libraries = _libraries("scipy.linalg._fblas" in sys.modules)
        for library in libraries:
            if not _users[library.filepath]:
                _original_limits[library.filepath] = library.num_threads
            _set_limit(library, 1)  # by every user, since MKL and OpenMP keep a limit per thread
            _users[library.filepath] += 1
    try:
        yield
    finally:
        with _lock:
            for library in libraries:
                _users[library.filepath] -= 1
                if not _users[library.filepath]:
                    _set_limit(library, _original_limits[library.filepath])
