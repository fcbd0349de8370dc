"""Requests on any `concurrent.futures.Executor`, with the job sent to each worker once.

An executor cannot be told which worker to use. So a task goes out without the job, a worker that
lacks it says so, and the task goes out again with it.
"""

from __future__ import annotations

import contextlib
import itertools
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle

from samplers.checkpoint.environment import release
from samplers.errors import WorkerError
from samplers.executors import worker
from samplers.executors.processes import WorkerDied, WorkerProcesses
from samplers.executors.worker import Reply, Request, RunId, Task

_POLL_SECONDS = 0.05
_WIND_DOWN_SECONDS = 0.4
_DEATHS_PER_REQUEST = 3
_MISSES_BEFORE_DELIVERY = 8

_run_numbers = itertools.count()
_live_runs: set[RunId] = set()


@dataclass
class _Order:
    request: Request
    task: bytes
    carries_job: bool = False
    modules_sent: frozenset[str] = frozenset()
    misses: int = 0
    deaths: int = 0


class Pool:
    """One job's use of an executor, which it leaves running.

    A request under which worker processes keep dying goes to `give_up`, or else ends the run.
    """

    def __init__(
        self,
        job: Any,
        executor: futures.Executor,
        give_up: Callable[[Any, BaseException], None] | None = None,
    ) -> None:
        self._job, self._executor, self._give_up = job, executor, give_up
        self._modules_sent: frozenset[str] = frozenset()
        self._pickled_job = _pickle_job(job, self._modules_sent)
        self._run = RunId(worker.process_name(), next(_run_numbers))
        self._orders: dict[futures.Future[Any], _Order] = {}
        self._postponed: list[_Order] = []
        self._retry_time = 0.0
        self._with_job: set[str] = set()
        self._without_job: set[str] = set()
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        _live_runs.add(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        _live_runs.discard(self._run)
        for future in self._orders:
            future.cancel()
        worker.forget(self._run)

    @property
    def workers_seen(self) -> int:
        return len(self._with_job) + len(self._without_job)

    def submit(self, request: Request) -> None:
        task = Task(self._run, frozenset(_live_runs), request)
        self._postponed.append(_Order(request, pickle.dumps(task)))
        # If the executor has broken, `collect` says so, once the answers at hand are kept.
        if self._send(self._postponed[-1], with_job=False, strict=False):
            self._postponed.pop()

    def collect(self) -> Iterator[Any]:
        """Wait briefly, and yield the answers that have come."""
        if not self._orders:
            time.sleep(_POLL_SECONDS)
        done = futures.wait(self._orders, _POLL_SECONDS, futures.FIRST_COMPLETED).done
        # Answers first, so that a failure elsewhere does not lose them.
        replies = [(future, self._orders.pop(future), _reply_of(future)) for future in done]
        for _, _, reply in replies:
            if reply is not None and reply.answer is not None:
                yield self._take(reply)
        for future, order, reply in replies:
            if reply is None:
                self._after_failure(future, order)
            elif reply.error is not None:
                self._after_error(reply, reply.error, order)
            elif reply.answer is None:
                self._after_miss(reply.worker, order)
        if time.monotonic() >= self._retry_time:
            postponed, self._postponed = self._postponed, []
            for order in postponed:
                self._send(order, with_job=False)

    def wind_down(self) -> Iterator[Any]:
        """Start nothing more, and yield the answers that come within a moment."""
        for future in futures.wait(self._orders, _WIND_DOWN_SECONDS).done:
            reply = _reply_of(future)
            if reply is not None and reply.answer is not None:
                yield self._take(reply)

    def _send(self, order: _Order, with_job: bool, strict: bool = True) -> bool:
        order.carries_job = with_job
        order.modules_sent = self._modules_sent if with_job else frozenset()
        arguments = (release(), order.task, self._pickled_job if with_job else None)
        try:
            if with_job:
                with warnings.catch_warnings():
                    # Dask advises scattering, but scattered data is lost with its worker.
                    warnings.filterwarnings("ignore", "Sending large graph")
                    future = self._executor.submit(worker.serve, *arguments)
            else:
                future = self._executor.submit(worker.serve, *arguments)
        except Exception as error:
            if strict:
                raise WorkerError(f"the executor takes no more tasks: {error!r}") from error
            return False
        self._orders[future] = order
        return True

    def _take(self, reply: Reply) -> Any:
        self._with_job.add(reply.worker)
        self._without_job.discard(reply.worker)
        self._relay_warnings(reply)
        return reply.answer

    def _relay_warnings(self, reply: Reply) -> None:
        for message, category in reply.warnings:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(message, category, stacklevel=2)

    def _after_miss(self, name: str, order: _Order) -> None:
        """Send the job only when it is likely to reach a worker that lacks it."""
        self._with_job.discard(name)
        self._without_job.add(name)
        order.misses += 1
        deliveries = sum(other.carries_job for other in self._orders.values())
        one_with_job_is_idle = len(self._with_job) > len(self._orders) - deliveries
        if one_with_job_is_idle and order.misses < _MISSES_BEFORE_DELIVERY:
            self._send(order, with_job=False)
        elif deliveries < len(self._without_job):
            self._send(order, with_job=True)
        else:
            self._postponed.append(order)
            self._retry_time = time.monotonic() + _POLL_SECONDS

    def _after_error(self, reply: Reply, error: BaseException, order: _Order) -> None:
        self._relay_warnings(reply)
        if reply.missing_module is None:
            raise error
        name = reply.missing_module
        if name not in sys.modules or name in order.modules_sent:
            raise WorkerError(
                f"worker {reply.worker} cannot import {name!r}, which a Python function in the "
                "model needs: install it there"
            ) from error
        # The module was loaded only here, so its functions must travel as code, not as names.
        if name not in self._modules_sent:
            self._modules_sent |= {name}
            self._pickled_job = _pickle_job(self._job, self._modules_sent)
        self._send(order, with_job=True)

    def _after_failure(self, future: futures.Future[Any], order: _Order) -> None:
        if future.cancelled():
            raise WorkerError(f"the executor cancelled a task for {order.request}")
        error = future.exception()
        if error is None:
            raise WorkerError(
                f"a worker has ppl {future.result()} and this process has ppl {release()}: "
                "install the same release on both"
            )
        if isinstance(error, KeyboardInterrupt):  # a terminal's Ctrl-C reaches a pool's workers
            raise KeyboardInterrupt
        if isinstance(error, ImportError):
            raise WorkerError(f"a worker needs ppl {release()} installed: {error}") from error
        order.deaths += 1
        if isinstance(error, WorkerDied) and order.deaths < _DEATHS_PER_REQUEST:
            warnings.warn(f"{error}; {order.request} repeats its task", stacklevel=2)
            order.misses = 0
            self._send(order, with_job=False)
        elif isinstance(error, WorkerDied) and self._give_up:
            self._give_up(order.request, error)
        else:
            raise WorkerError(
                f"a worker failed while {order.request} was running "
                f"({type(error).__name__}: {error}). This error's `result` has the draws so far."
            ) from error


def check_executor(executor: Any, device: str) -> None:
    """Check one that is not "threads"."""
    choices = '"threads", "processes", a concurrent.futures.Executor or a Dask Client'
    if device != "cpu":
        raise ValueError(
            "a GPU runs all its chains from this process, so leave `executor` out; for several "
            "GPUs, start a process for each with its own `chain_ids` or data sets"
        )
    if isinstance(executor, str):
        if executor != "processes":
            raise ValueError(f"executor must be {choices}, not {executor!r}")
    elif _is_dask_client(executor):
        if executor.asynchronous:
            raise ValueError("executor needs a Dask Client made without asynchronous=True")
    elif not isinstance(executor, futures.Executor):
        raise TypeError(f"executor must be {choices}, not {executor!r}")


@contextlib.contextmanager
def workers_of(executor: Any, processes: int) -> Iterator[futures.Executor]:
    """Start so many processes for "processes". Any other executor is the user's."""
    if executor == "processes":
        with WorkerProcesses(processes) as workers:
            yield workers
    else:
        # Unless told that tasks are impure, Dask hashes them and runs equal ones once.
        yield executor.get_executor(pure=False) if _is_dask_client(executor) else executor


def _is_dask_client(executor: Any) -> bool:
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(executor, distributed.Client)


def _reply_of(future: futures.Future[Any]) -> Reply | None:
    if future.cancelled() or future.exception() is not None:
        return None
    answer = future.result()
    return None if isinstance(answer, str) else pickle.loads(answer)


def _pickle_job(job: Any, modules_by_value: frozenset[str]) -> bytes:
    """Pickle a job, with the code of what it uses from these packages in place of their names."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in modules_by_value if name not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(job)
    except Exception as error:
        raise TypeError(
            f"a function in the model cannot be sent to workers: {error}. Use "
            'executor="threads", or a Python function that holds only what can be pickled.'
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
