"""Locks that are safe across a fork, which copies only the thread that calls it.

Whatever another thread held would stay held in the child for ever. So every lock that outlives a
call comes from here: the child gets it free, or the fork waits until no other thread has it.
"""

from __future__ import annotations

# These two lock themselves before a fork. Hooks run last first, so ours will wait before that.
import concurrent.futures.thread  # noqa: F401
import functools
import logging  # noqa: F401
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Protocol

_PACKAGES = ("ppl", "ppl_core", "samplers")
_LOCKING_MODULES = ("importlib._bootstrap", "tempfile", "tqdm.std", "samplers.progress")
"""In these a thread holds a lock that ppl cannot free: an import's, the library's or stderr's."""
_LONGEST_WAIT = 60
"""In seconds, for those: an import may itself be waiting for the thread that forks."""


class Lock:
    """A reentrant lock that is free in a child. What it guards must stand being left half-way."""

    def __init__(self) -> None:
        self.current = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self.current.acquire()

    def __exit__(self, *_: object) -> None:
        self.current.release()

    def _free(self) -> None:
        if self.current.acquire(blocking=False):  # as it can if the thread that forked holds it
            self.current.release()
        else:
            self.current = threading.RLock()


class Lockable(Protocol):
    def acquire(self) -> object: ...

    def release(self) -> None: ...


def hold_during_fork(lock: Lockable) -> None:
    """Have every fork acquire this first, after all that are given later."""
    _awaited.append(lock)


def awaited_lock() -> threading.RLock:
    """Return a reentrant lock that a fork waits for, for a module's brief and indivisible work."""
    hold_during_fork(lock := threading.RLock())
    return lock


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in every forked child, once the locks are free."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=reset)


def _is_ours(module: object) -> bool:
    return str(module).partition(".")[0] in _PACKAGES


def _is_in_locking_module(innermost: FrameType) -> bool:
    """Tell whether a thread is in one, on a call from ppl."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(innermost)]
    depth = next((k for k, name in enumerate(modules) if name in _LOCKING_MODULES), len(modules))
    return any(map(_is_ours, modules[depth:]))


def _before() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    while True:
        for lock in reversed(_awaited):  # A module calls those that were imported before it.
            lock.acquire()
            _taken.locks.append(lock)
        time.sleep(0)  # Begin a new turn with the GIL, so that no thread runs before the fork.
        others = sys._current_frames()
        del others[threading.get_ident()]
        if not any(map(_is_in_locking_module, others.values())) or time.monotonic() > deadline:
            return
        _release()
        time.sleep(0.01)


def _release() -> None:
    while _taken.locks:
        _taken.locks.pop().release()


def _in_child() -> None:
    for lock in _locks:
        lock._free()
    _release()
    if sys.version_info < (3, 12):
        _free_cached_properties()


def _free_cached_properties() -> None:
    """Until Python 3.12 each has one lock for all instances, which it holds while it computes."""
    modules = [module for name, module in sys.modules.items() if _is_ours(name) and module]
    for kind in [x for module in modules for x in vars(module).values() if isinstance(x, type)]:
        for member in vars(kind).values() if _is_ours(kind.__module__) else ():
            if isinstance(member, functools.cached_property):
                vars(member)["lock"] = threading.RLock()


class _Taken(threading.local):
    def __init__(self) -> None:
        self.locks: list[Lockable] = []


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()
_awaited: list[Lockable] = []
_taken = _Taken()
if sys.platform != "win32":
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
