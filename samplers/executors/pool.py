"""Requests on any `concurrent.futures.Executor`, with the job sent to each worker once.

Most executors cannot be told which worker to use. So a task goes out without the job, a worker that
lacks it and cannot fetch it says so, and the task goes out again with it.
"""

from __future__ import annotations

import contextlib
import itertools
import pickle
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle

from samplers.checkpoint.environment import release
from samplers.errors import WorkerError
from samplers.executors import handover, worker
from samplers.executors.processes import WorkerDied
from samplers.executors.turnover import Turnover
from samplers.executors.worker import Reply, Request, RunId, Task
from samplers.executors.workers import Backlog, Workers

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
    address: str | None = None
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
        workers: Workers,
        give_up: Callable[[Any, BaseException], None] | None = None,
    ) -> None:
        self._job, self._workers, self._give_up = job, workers, give_up
        self._modules_sent: frozenset[str] = frozenset()
        self._pickled_job = _pickle_job(job, self._modules_sent)
        self._run = RunId(worker.process_name(), next(_run_numbers))
        self._orders: dict[futures.Future[Any], _Order] = {}
        self._unsent: deque[_Order] = deque()
        self._postponed: list[_Order] = []
        self._retry_time = 0.0
        self._with_job: set[str] = set()
        self._without_job: set[str] = set()
        self._warned: set[str] = set()
        self._turnover = Turnover()
        self._offer: handover.Offer | None = None
        self._exits = contextlib.ExitStack()
        self._seconds_served = 0.0

    def __enter__(self) -> Self:
        if self._workers.may_fetch:
            self._offer = self._exits.enter_context(handover.offering(lambda: self._pickled_job))
        _live_runs.add(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        _live_runs.discard(self._run)
        for future in self._orders:
            future.cancel()
        worker.forget(self._run)
        self._exits.close()

    @property
    def workers_seen(self) -> int:
        return len(self._turnover.present)

    @property
    def shortest_task(self) -> float:
        """The seconds that a task should last, where the pool keeps replacing its workers."""
        return self._turnover.shortest_task()

    def submit(self, request: Request) -> None:
        task = Task(self._run, frozenset(_live_runs), request, self._offer)
        self._unsent.append(_Order(request, pickle.dumps(task)))
        # If the executor has broken, `collect` says so, once the answers at hand are kept.
        with contextlib.suppress(WorkerError):
            self._send_unsent()

    def collect(self, share_done: float) -> Iterator[Any]:
        """Wait briefly, and yield the answers that have come.

        `share_done` is how much of the whole run the earlier answers were, from 0 to 1.
        """
        seconds_left = self._seconds_served * (1 / share_done - 1) if share_done else 0.0
        tasks = len(self._orders) + len(self._unsent) + len(self._postponed)
        self._workers.attend(Backlog(tasks, len(self._unsent), seconds_left))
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
                self._after_miss(reply, order)
        self._send_unsent()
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

    def _send_unsent(self) -> None:
        while len(self._unsent) > self._workers.held_back:
            self._send(self._unsent[0], with_job=False)
            self._unsent.popleft()

    def _send(self, order: _Order, with_job: bool, address: str | None = None) -> None:
        order.carries_job, order.address = with_job, address
        order.modules_sent = self._modules_sent if with_job else frozenset()
        call = (worker.serve, release(), order.task)
        try:
            if with_job:
                with warnings.catch_warnings():
                    # Dask advises scattering, but scattered data is lost with its worker.
                    warnings.filterwarnings("ignore", "Sending large graph")
                    future = self._workers.deliver(*call, job=self._pickled_job, address=address)
            else:
                future = self._workers.submit(*call, None)
        except Exception as error:
            raise WorkerError(f"the executor takes no more tasks: {error!r}") from error
        self._orders[future] = order

    def _take(self, reply: Reply) -> Any:
        now = time.monotonic()
        self._turnover.note(reply.worker, now - reply.seconds, now)
        self._seconds_served += reply.seconds
        self._with_job.add(reply.worker)
        self._without_job.discard(reply.worker)
        self._relay_warnings(reply)
        return reply.answer

    def _relay_warnings(self, reply: Reply) -> None:
        for message, category in reply.warnings:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(message, category, stacklevel=2)

    def _after_miss(self, reply: Reply, order: _Order) -> None:
        """Send the job only when it is likely to reach a worker that lacks it."""
        self._with_job.discard(reply.worker)
        self._without_job.add(reply.worker)
        order.misses += 1
        deliveries = [other.address for other in self._orders.values() if other.carries_job]
        address = reply.address if self._workers.can_aim else None
        is_wanted = (
            address not in deliveries if address else len(deliveries) < len(self._without_job)
        )
        one_with_job_is_free = len(self._with_job) > len(self._orders) - len(deliveries)
        # Where workers keep being replaced, or work is waiting, it has gone rather than idle.
        is_idle = one_with_job_is_free and not (self.shortest_task or self._workers.held_back)
        if is_idle and order.misses < _MISSES_BEFORE_DELIVERY:
            self._send(order, with_job=False)
        elif is_wanted:
            self._send(order, with_job=True, address=address)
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
