"""What runs on a worker. It needs ppl installed, and nothing of the user's."""

from __future__ import annotations

import contextlib
import os
import pickle
import socket
import time
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import cloudpickle

from ppl_core import forks
from samplers.checkpoint.environment import release
from samplers.executors.adaptive import own_address
from samplers.executors.handover import Offer

_IDLE_SECONDS = 600


class RunId(NamedTuple):
    coordinator: str
    number: int


class Request(Protocol):
    """Something to do with a job. As text it says what, such as "chain 2"."""

    def load(self, job: Any, /) -> Any:
        """Make the job ready. A worker does so once, for all requests."""

    def serve(self, loaded: Any, /) -> Any:
        """Return the answer, which is not None."""


class Task(NamedTuple):
    run: RunId
    live_runs: frozenset[RunId]
    """All that the coordinator still has under way; a worker may forget its others."""
    request: Request
    offer: Offer | None


@dataclass
class Reply:
    """With neither an answer nor an error, it says that the worker does not have the job."""

    worker: str
    address: str | None = None
    """Where to send the job, if its executor can be told."""
    answer: Any = None
    seconds: float = 0.0
    """What the answer took, once the job was loaded."""
    error: BaseException | None = None
    missing_module: str | None = None
    """What the job could not be unpickled without."""
    warnings: list[tuple[str, type[Warning]]] = field(default_factory=list)


def serve(coordinator_release: str, task: bytes, job: bytes | None) -> bytes | str:
    """Return a pickled `Reply`, or this worker's release if that is another.

    Releases must be able to tell each other that they differ, so this function keeps its name,
    place and signature for ever.
    """
    if coordinator_release != release():
        return release()
    order: Task = pickle.loads(task)
    reply = Reply(process_name())
    with _warnings.relayed(reply) if order.run.coordinator != reply.worker else _NOTHING:
        try:
            _work(order, job, reply)
        except Exception as error:
            reply.error = portable(error, f"on worker {reply.worker}")
    return cloudpickle.dumps(reply)


def _work(task: Task, pickled_job: bytes | None, reply: Reply) -> None:
    held = _jobs.find(task, pickled_job) or _jobs.fetch(task)
    if held is None:
        reply.address = own_address()
        return
    try:
        job = held.load(task.request)
    except ModuleNotFoundError as error:
        _jobs.forget(task.run)
        reply.missing_module = error.name
        raise
    started = time.perf_counter()
    reply.answer = task.request.serve(job)
    reply.seconds = time.perf_counter() - started


def portable(error: Exception, where: str) -> Exception:
    """Return the error with its traceback as a note, in a form that survives pickling."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"Raised {where}:\n{trace}")
    return error


class _HeldJob:
    """A job that the first of a worker's threads to need it unpickles and compiles."""

    def __init__(self, pickled: bytes) -> None:
        self.last_used = time.monotonic()
        self._job: Any = pickled
        self._lock = forks.Lock()

    def load(self, request: Request) -> Any:
        with self._lock:
            if isinstance(self._job, bytes):
                self._job = request.load(pickle.loads(self._job))
            return self._job


class _Jobs:
    """The jobs that this process has been sent."""

    def __init__(self) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}:{os.urandom(3).hex()}"
        self._held: dict[RunId, _HeldJob] = {}
        self._lock, self._fetching = forks.Lock(), forks.Lock()

    def find(self, task: Task, pickled: bytes | None) -> _HeldJob | None:
        now = time.monotonic()
        with self._lock:
            if pickled is not None and task.run not in self._held:
                self._held[task.run] = _HeldJob(pickled)
            if found := self._held.get(task.run):
                found.last_used = now
            for run, held in list(self._held.items()):
                has_ended = (
                    run.coordinator == task.run.coordinator
                    and run.number < task.run.number
                    and run not in task.live_runs
                )
                if has_ended or now - held.last_used > _IDLE_SECONDS:
                    del self._held[run]
            return found

    def fetch(self, task: Task) -> _HeldJob | None:
        if task.offer is None:
            return None
        with self._fetching:  # another thread may have done so meanwhile
            return self.find(task, None) or self.find(task, task.offer.fetch())

    def forget(self, run: RunId) -> None:
        with self._lock:
            self._held.pop(run, None)


class _Warnings:
    """Catches warnings while any task runs, since `catch_warnings` is not thread-safe."""

    def __init__(self) -> None:
        self._lock = forks.Lock()
        self._tasks = 0
        self._catcher = contextlib.ExitStack()
        self._caught: list[warnings.WarningMessage] = []

    @contextlib.contextmanager
    def relayed(self, reply: Reply) -> Iterator[None]:
        with self._lock:
            self._tasks += 1
            if self._tasks == 1:
                self._caught = self._catcher.enter_context(warnings.catch_warnings(record=True))
                warnings.simplefilter("default")  # the coordinator's filters decide
        try:
            yield
        finally:
            with self._lock:
                while self._caught:
                    caught = self._caught.pop(0)
                    reply.warnings.append((str(caught.message), caught.category))
                self._tasks -= 1
                if self._tasks == 0:
                    self._catcher.close()


def process_name() -> str:
    """Return a name that no other process in a cluster has."""
    return _jobs.name


def forget(run: RunId) -> None:
    """Free a job that this very process has served, as a pool of threads does."""
    _jobs.forget(run)


def _start_afresh() -> None:
    global _jobs, _warnings
    _jobs, _warnings = _Jobs(), _Warnings()


_NOTHING = contextlib.nullcontext()
_jobs, _warnings = _Jobs(), _Warnings()
forks.after_fork(_start_afresh)
