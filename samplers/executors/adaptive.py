"""Workers of Dask, whose scheduler is shown the work that waits behind the slices.

An adaptive cluster asks for the threads that would do the scheduler's tasks in a few seconds, and
for no more than there are tasks. By that measure short slices never need a second worker. So while
there are more tasks than threads, one is held back, and its place is taken by a stand-in that no
worker can run and that is declared to be as long as all the work left.
"""

from __future__ import annotations

import contextlib
import math
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from samplers.errors import WorkerError
from samplers.executors.workers import Backlog, Workers

_SECONDS_BETWEEN_LOOKS = 0.25
_DURATIONS = {f"ppl_waiting_{2**power}s": 2**power for power in range(21)}
"""Dask knows one duration for all tasks of a name."""


class DaskWorkers(Workers):
    can_aim = True

    def __init__(self, client: Any) -> None:
        # Unless told that tasks are impure, Dask hashes them and runs equal ones once.
        super().__init__(client.get_executor(pure=False), may_fetch=False)
        self._client = client
        self._threads, self._next_look = 0, 0.0
        self._name: str | None = None
        self._stand_in: Any = None
        self._has_declared = False
        self._job: bytes | None = None
        self._upload: Any = None

    def deliver(
        self, function: Callable[..., Any], *arguments: Any, job: bytes, address: str | None
    ) -> Future[Any]:
        """The job goes up once, and Dask copies it. A worker that waits for it is not idle."""
        if job is not self._job:
            self._job, self._upload = job, self._client.submit(bytes, job, pure=False)
        aim = {"workers": [address], "allow_other_workers": True} if address else {}
        future: Future[Any] = self._client.get_executor(pure=False, **aim).submit(
            function, *arguments, self._upload
        )
        return future

    def attend(self, backlog: Backlog) -> None:
        try:
            if backlog.seconds and time.monotonic() >= self._next_look:
                self._threads = sum(self._client.nthreads().values())
                self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            self.held_back = int(backlog.tasks > self._threads and backlog.seconds >= 1)
            self._show(_name_for(backlog.seconds) if self.held_back and backlog.unsent else None)
        except Exception as error:
            raise WorkerError(f"Dask's scheduler does not answer: {error!r}") from error

    def close(self) -> None:
        self._show(None)
        self._job = self._upload = None

    def _show(self, name: str | None) -> None:
        if name == self._name:
            return
        if self._stand_in is not None:
            self._stand_in.release()
        self._name, self._stand_in = name, None
        if name is not None:
            self._declare_durations()
            key = f"{name}-{uuid.uuid4().hex}"
            self._stand_in = self._client.submit(int, key=key, resources={"ppl_waiting": 1})

    def _declare_durations(self) -> None:
        import dask

        if not self._has_declared:
            self._has_declared = True
            settings = {"distributed": {"scheduler": {"default-task-durations": _DURATIONS}}}
            with contextlib.suppress(ValueError):  # a scheduler may block this, and still serve
                self._client.run_on_scheduler(dask.config.update_defaults, settings)


def own_address() -> str | None:
    """Return that of the Dask worker whose task this is, if it is one."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return str(sys.modules["distributed"].get_worker().address)
    return None


def _name_for(seconds: float) -> str:
    return list(_DURATIONS)[min(round(math.log2(seconds)), len(_DURATIONS) - 1)]
