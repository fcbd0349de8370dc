"""A shared library, loaded from a private copy and unloaded when nothing refers to it."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

# cffi's compiled half, which its own generated modules import. It parses type names itself;
# `cffi.FFI` would import and run pycparser on the way to a first fit.
import _cffi_backend

from ppl_core.native import system

ffi: Any = _cffi_backend.FFI()
"""For `cast`, `callback` and the like. It knows C's basic types and has no `cdef`."""
_SECONDS_TO_LOAD = 600
"""A younger copy may be one that another process is about to load."""


class LoadError(OSError):
    """The system would not load a library."""


class Library:
    def __init__(self, binary: bytes) -> None:
        self._handle, path = _open(binary)
        in_use = not _remove(path)  # Windows keeps a loaded file
        unload = weakref.finalize(self, _close, self._handle, path if in_use else None)
        unload.atexit = in_use  # otherwise leave it: a daemon thread may still be running it
        if in_use and path is not None:
            _remove_abandoned(Path(path).parent)

    def address(self, name: str) -> int:
        """Return an exported symbol's address, which is valid while this object lives."""
        return int(ffi.cast("uintptr_t", self._handle.load_function(ffi.typeof("void *"), name)))

    def function(self, name: str, signature: str) -> Callable[..., Any]:
        """Return an exported function, typed like "int(*)(intptr_t, double)".

        It releases the GIL while it runs, and keeps this library loaded.
        """
        pointer = self._handle.load_function(ffi.typeof(signature), name)
        return ffi.gc(pointer, lambda _, library=self: None)


def _open(binary: bytes) -> tuple[Any, str | None]:
    """Return a handle, and the path of the copy if that is a real file."""
    copies: list[Callable[[bytes], contextlib.AbstractContextManager[str]]]
    copies = [functools.partial(_disk_file, folder) for folder in system.scratch_folders()]
    failures = []
    for copy in (*copies, system.memory_file):
        try:
            with copy(binary) as path:
                handle = _cffi_backend.load_library(path, system.BIND_NOW)
                return handle, None if copy is system.memory_file else path
        except OSError as error:
            failures.append(str(error))
    raise LoadError(failures[0])


@contextlib.contextmanager
def _disk_file(folder: str, content: bytes) -> Iterator[str]:
    # dlopen knows a library by its path, so no two may ever share one.
    prefix = f"ppl-{os.urandom(8).hex()}-"
    descriptor, path = tempfile.mkstemp(system.LIBRARY_SUFFIX, prefix, folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        yield path
    except BaseException:
        _remove(path)
        raise


def _remove(path: str | None) -> bool:
    try:
        if path is not None:
            os.unlink(path)
    except OSError:
        return False
    return True


@functools.cache
def _remove_abandoned(folder: Path) -> None:
    """Remove the copies of processes that were killed, as workers are. Those in use will stay."""
    for path in folder.glob(f"ppl-{'[0-9a-f]' * 16}-*{system.LIBRARY_SUFFIX}"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _SECONDS_TO_LOAD:
                path.unlink()


def _close(handle: Any, path: str | None) -> None:
    handle.close_lib()
    _remove(path)
