"""Handing data sets out to threads or an executor, in batches on which no draw depends."""

from __future__ import annotations

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from ppl.many.datasets import Dataset
from ppl.many.fitter import Fitter, Order
from ppl.many.outcomes import Outcome
from samplers import executors

_SECONDS_FOR_A_BATCH = 0.5
_BATCH_ON_A_GPU = 1024
_FEWEST_IN_FLIGHT, _IN_FLIGHT_PER_WORKER = 32, 3
"""An executor does not say how many workers it has, so the number grows as they answer."""
_POLL_SECONDS = 0.05

_Answer = tuple[list[Outcome], float]
"""With the seconds that they took."""


class _Batch(NamedTuple):
    datasets: Sequence[Dataset]
    cores: int

    def __str__(self) -> str:
        return f"the batch of the data set {self.datasets[0].key!r}"

    def load(self, order: Order) -> Fitter:
        return Fitter(order)

    def serve(self, fitter: Fitter, should_stop: Callable[[], bool] = bool) -> _Answer:
        started = time.perf_counter()
        return [*fitter.fit(self.datasets, self.cores, should_stop)], time.perf_counter() - started


class _Threads:
    """Does for threads what a `Pool` does for workers. They share the plans, and can be stopped."""

    shortest_task = 0.0

    def __init__(self, order: Order, count: int) -> None:
        self._fitter, self._threads = Fitter(order), futures.ThreadPoolExecutor(count, "ppl-fit")
        self._running: set[futures.Future[_Answer]] = set()
        self._is_stopped = False

    def submit(self, batch: _Batch) -> None:
        self._running.add(self._threads.submit(batch.serve, self._fitter, lambda: self._is_stopped))

    def collect(self, share_done: float) -> Iterator[_Answer]:
        done, self._running = futures.wait(self._running, _POLL_SECONDS, futures.FIRST_COMPLETED)
        return (future.result() for future in done)

    def wind_down(self) -> Iterator[_Answer]:
        self._is_stopped = True
        return (future.result() for future in self._running)

    def close(self) -> None:
        self._is_stopped = True
        self._threads.shutdown(cancel_futures=True)


class Schedule:
    def __init__(
        self, order: Order, datasets: Sequence[Dataset], executor: Any, cores: int
    ) -> None:
        self._order, self._executor = order, executor
        self._waiting = deque(sorted(datasets, key=lambda dataset: dataset.form))
        self._is_on_gpu = order.request.device != "cpu"
        self._workers = 1 if self._is_on_gpu else min(cores, max(len(datasets), 1))
        self._cores = cores // self._workers if isinstance(executor, str) else 1
        self._size, self._in_flight = _BATCH_ON_A_GPU if self._is_on_gpu else 1, 0
        self._lost: list[Outcome] = []

    def run(self, take: Callable[[list[Outcome]], object], stop: executors.StopRequests) -> None:
        """Give `take` what has ended, some 20 times a second, until all has or there is a stop."""
        done, total = 0, len(self._waiting)
        with self._open() as self._runner:
            try:
                while (self._waiting or self._in_flight) and not stop.requested():
                    self._hand_out()
                    for outcomes, seconds in self._runner.collect(done / total):
                        done += len(outcomes)
                        self._in_flight -= 1
                        self._resize(len(outcomes), seconds)
                        take(outcomes)
                    lost, self._lost = self._lost, []
                    take(lost)
                for outcomes, _ in self._runner.wind_down():
                    take(outcomes)
            except KeyboardInterrupt:  # a second one, or one that reached a worker
                stop.interrupted = True

    @contextlib.contextmanager
    def _open(self) -> Iterator[_Threads | executors.Pool]:
        if self._executor == "threads":
            with contextlib.closing(_Threads(self._order, self._workers)) as threads:
                yield threads
        else:
            with (
                executors.workers_of(self._executor, self._workers) as workers,
                executors.Pool(self._order, workers, self._give_up) as pool,
            ):
                yield pool

    def _hand_out(self) -> None:
        most = 2 * self._workers
        if not isinstance(self._executor, str):
            assert isinstance(self._runner, executors.Pool)
            fewest = 1 if self._runner.shortest_task else _FEWEST_IN_FLIGHT
            most = max(fewest, _IN_FLIGHT_PER_WORKER * self._runner.workers_seen)
        while self._waiting and self._in_flight < most:
            # The last batches are small, so that the workers end together.
            fair = len(self._waiting) if self._is_on_gpu else math.ceil(len(self._waiting) / most)
            self._submit([self._waiting.popleft() for _ in range(min(self._size, fair))])

    def _submit(self, datasets: Sequence[Dataset]) -> None:
        self._runner.submit(_Batch(datasets, self._cores))
        self._in_flight += 1

    def _resize(self, count: int, seconds: float) -> None:
        if not self._is_on_gpu:
            wanted = max(_SECONDS_FOR_A_BATCH, self._runner.shortest_task)
            self._size = max(int(count * min(wanted / (seconds + 1e-9), 4)), 1)

    def _give_up(self, batch: _Batch, error: BaseException) -> None:
        """Find the data set under which workers die."""
        self._in_flight -= 1
        if len(batch.datasets) == 1:
            self._lost.append(Outcome(batch.datasets[0].key, error=error))
        else:
            for dataset in batch.datasets:
                self._submit([dataset])
