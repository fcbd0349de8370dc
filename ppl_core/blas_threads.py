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


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the whole process's, so the first user sets it and the last one lifts it."""
    with _lock:
        libraries = _libraries("scipy.linalg" in sys.modules)
        for library in libraries:
            if not _users[library.filepath]:
                _original_limits[library.filepath] = library.num_threads
                library.set_num_threads(1)
            _users[library.filepath] += 1
    try:
        yield
    finally:
        with _lock:
            for library in libraries:
                _users[library.filepath] -= 1
                if not _users[library.filepath]:
                    library.set_num_threads(_original_limits[library.filepath])
