"""Workers of mpi4py, which are called over during a run so that a dead rank ends the MPI job.

Some launchers keep the other ranks going when one dies. mpi4py then waits for it for ever, in its
pool's shutdown too, so that not even an exception ends the program.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from samplers.errors import WorkerError
from samplers.executors.workers import Backlog, Workers

_TIMEOUT, _DEFAULT_TIMEOUT = "PPL_MPI_TIMEOUT", 30.0
_KEEP_GOING = "OMPI_MCA_orte_enable_recovery"
_TICK = 0.02
"""Seconds. Silence is counted in ticks, so that the time for which a job is suspended is none."""
_TICKS_BETWEEN_CALLS = 25
_TIMEOUTS_TO_START = 10
"""A rank answers only once it has imported ppl, which is slow on some file systems."""
_CLOSING_SECONDS = 0.2
_TIMEOUTS_TO_TIDY = 1 / 6
_HERE, _BUSY, _LEAVE = b"h", b"b", b"l"

_tags = itertools.cycle(range(22_000, 32_000))
_answering: set[_Line] = set()


class _ThisRank:
    is_busy = False
    """On a worker, whether it is in a task."""
    has_heard = False
    """On the root, whether a worker has ever spoken. Those that a pool has spawned never do."""


class _Line(NamedTuple):
    """One run's messages, of a byte each, between its rank and the workers."""

    root: int
    tag: int
    timeout: float

    def send(self, word: bytes, rank: int) -> None:
        mpi = _mpi()
        with contextlib.suppress(mpi.Exception):  # a rank that is known to be dead is silent too
            mpi.COMM_WORLD.Isend(word, rank, self.tag).Free()

    def receive(self, rank: int) -> tuple[int, bytes] | None:
        mpi = _mpi()
        status, word = mpi.Status(), bytearray(1)
        with contextlib.suppress(mpi.Exception):
            if mpi.COMM_WORLD.Iprobe(rank, self.tag, status):
                mpi.COMM_WORLD.Recv(word, status.source, self.tag)
                return status.source, bytes(word)
        return None

    def obituary(self, rank: int) -> str:
        return f"MPI rank {rank} has died, or has not answered for {self.timeout:g} s ({_TIMEOUT})"


def has_ranks(executor: Executor) -> bool:
    """Say whether this is a pool of mpi4py's, in a job whose ranks a thread can call.

    One that spawns its workers has no communicator to call them on.
    """
    pools = sys.modules.get("mpi4py.futures")
    if pools is None or not isinstance(executor, pools.MPIPoolExecutor):
        return False
    mpi = _mpi()
    if mpi.COMM_WORLD.size == 1 and os.environ.get(_KEEP_GOING) == "1":
        raise ValueError(
            "with --enable-recovery, the death of a worker that the pool has spawned would hang "
            "the fit: start all ranks at once, with `mpiexec -n N python -m mpi4py.futures`"
        )
    return mpi.COMM_WORLD.size > 1 and mpi.Query_thread() == mpi.THREAD_MULTIPLE


class RankWorkers(Workers):
    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._line = _Line(_mpi().COMM_WORLD.rank, next(_tags), _timeout())
        _start(executor, self._line.timeout * _TIMEOUTS_TO_START)
        self._pending: set[Future[Any]] = set()
        self._loss: str | None = None
        self._has_ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="ppl-ranks")
        self._watcher.start()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future = super().submit(_serve, tuple(self._line), function, *arguments)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def attend(self, backlog: Backlog) -> None:
        if self._loss is not None:
            raise WorkerError(self._loss)

    def close(self) -> None:
        self._has_ended.set()
        self._watcher.join(_CLOSING_SECONDS)

    def _watch(self) -> None:
        self._loss = self._call_over()
        if self._loss is not None:
            self._has_ended.wait()
            _abort(self._loss, self._line.timeout * _TIMEOUTS_TO_TIDY)

    def _call_over(self) -> str | None:
        """Call the ranks until all have left, or return what was lost."""
        line, anyone = self._line, _mpi().ANY_SOURCE
        patience, unclaimed = line.timeout / _TICK, 0
        last_heard: dict[int, int] = {}
        called: set[int] = set()
        busy: set[int] = set()
        running: set[Future[Any]] = set()
        for tick in itertools.count():
            # A rank speaks before it starts a task, so by now all that had one have spoken.
            is_over = self._has_ended.is_set() and not self._pending
            while message := line.receive(anyone):
                rank, word = message
                _ThisRank.has_heard = True
                called.discard(rank)
                (busy.add if word == _BUSY else busy.discard)(rank)
                last_heard[rank] = tick
                if word == _LEAVE:
                    del last_heard[rank]
            if is_over and not last_heard:
                break
            for rank, heard in last_heard.items():
                if tick - heard > patience:
                    return line.obituary(rank)
                if rank not in called and (is_over or tick - heard >= _TICKS_BETWEEN_CALLS):
                    called.add(rank)
                    line.send(_LEAVE if is_over else _HERE, rank)
            before, running = running, {x for x in self._pending.copy() if x.running()}
            unclaimed = unclaimed + 1 if running and running == before and not busy else 0
            if unclaimed > _TIMEOUTS_TO_START * patience and _ThisRank.has_heard:
                return f"an MPI rank has died, or is too slow to start its task ({_TIMEOUT})"
            time.sleep(_TICK)
        return None


def _start(pool: Any, seconds: float) -> None:
    """Wait for all ranks to join the pool, as they must before any gets a task."""
    loss = f"an MPI rank has died, or has not joined the pool in {seconds:g} s ({_TIMEOUT})"
    alarm = threading.Timer(seconds, _abort, (loss, 0))
    alarm.start()
    try:
        with contextlib.suppress(RuntimeError):  # a pool that has ended refuses its tasks too
            pool.bootup()
    finally:
        alarm.cancel()


def _serve(line: tuple[int, int, float], function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a task on a rank, which from then on answers the run's calls."""
    mpi, ours = _mpi(), _Line(*line)
    is_spawned = mpi.Comm.Get_parent() != mpi.COMM_NULL  # into a world that lacks the root
    if ours not in _answering and not is_spawned and mpi.COMM_WORLD.rank != ours.root:
        _answering.add(ours)
        threading.Thread(target=_answer, args=(ours,), name="ppl-ranks").start()
        # Once this returns the root has heard it, and will give this rank leave at the end.
        mpi.COMM_WORLD.Ssend(_HERE, ours.root, ours.tag)
    _ThisRank.is_busy = True
    try:
        return function(*arguments)
    finally:
        _ThisRank.is_busy = False


def _answer(line: _Line) -> None:
    silence, word = 0.0, _HERE
    while word != _LEAVE:
        if silence > line.timeout:
            _abort(line.obituary(line.root), 0)
        time.sleep(_TICK)
        silence += _TICK
        if message := line.receive(line.root):
            silence, word = 0.0, message[1]
            line.send(_BUSY if word == _HERE and _ThisRank.is_busy else word, line.root)
    _answering.discard(line)


def _abort(loss: str, delay: float) -> None:
    advice = "With a checkpoint, the same command resumes."
    print(f"ppl: {loss}. Ending every rank. {advice}", file=sys.stderr, flush=True)
    time.sleep(delay)
    _mpi().COMM_WORLD.Abort(1)


def _timeout() -> float:
    text = os.environ.get(_TIMEOUT, _DEFAULT_TIMEOUT)
    with contextlib.suppress(ValueError):
        if float(text) >= 1:
            return float(text)
    raise ValueError(f"{_TIMEOUT} must be a number of seconds from 1 up, not {text!r}")


def _mpi() -> Any:
    from mpi4py import MPI

    return MPI
