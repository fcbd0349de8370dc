"""An executor during one run, with what its library needs beyond `submit`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple


class Backlog(NamedTuple):
    tasks: int
    """All that await an answer."""
    unsent: int
    seconds: float
    """The work left in the whole run, by the pace so far. It is 0 until the first answer."""


class Workers:
    can_aim = False
    """Whether `deliver` heeds an address."""

    def __init__(self, executor: Executor, may_fetch: bool = True) -> None:
        self._executor = executor
        self.may_fetch = may_fetch
        """Whether those on this machine should fetch the job, rather than ask for it."""
        self.held_back = 0
        """How many tasks should wait unsent."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(function, *arguments)

    def deliver(
        self, function: Callable[..., Any], *arguments: Any, job: bytes, address: str | None
    ) -> Future[Any]:
        """Submit a call whose last argument is the job, for the worker at `address`."""
        return self.submit(function, *arguments, job)

    def attend(self, backlog: Backlog) -> None:
        """Do what is due. The run calls this many times a second."""

    def close(self) -> None:
        """End the run, and leave the executor running."""


class ProcessPoolWorkers(Workers):
    """Keeps a `ProcessPoolExecutor` with `max_tasks_per_child` from running out of workers.

    It counts a worker as idle for each task that ended with none submitted after it, and replaces
    no worker while that count lasts, even the last one (CPython's gh-115634).
    """

    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._tasks = 0

    def attend(self, backlog: Backlog) -> None:
        fewer, self._tasks = self._tasks - backlog.tasks, backlog.tasks
        with contextlib.suppress(RuntimeError):  # a broken pool fails its tasks too
            for _ in range(fewer):
                # A lambda cannot be pickled, so this lowers the count and reaches no worker.
                self._executor.submit(lambda: None).cancel()

    def close(self) -> None:
        self.attend(Backlog(0, 0, 0.0))
