"""Runs a batch of chains on threads, while the calling one stays able to hear Ctrl-C."""

from __future__ import annotations

import _thread
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ppl_core.kernel import Kernel

_POLL_SECONDS = 0.04
_CACHED_BYTES = 2**22
"""Data beyond about this size comes from far away at every gradient."""
_COST_PER_TEAM_THREAD = 200_000
"""With less to do for each gradient, a thread would mostly wait for the others."""


Step = Callable[[int, int, float], int]
"""Native: `(address, a thread's workspace, budget)` to whether any work is left."""


class Workload(Protocol):
    """Chains, or particles."""

    run: Any
    address: int
    step_cost: Any

    def running(self) -> AbstractContextManager[None]: ...
    def share_refit_work(self, threads: int) -> list[int]: ...
    def discard_warmup(self) -> None: ...


def team_size(density: Kernel, chains: int, cores: int) -> int:
    """Return how many threads should split every gradient, or 0 if each should run whole chains."""
    chunks = max(density.chunk_counts, default=1)
    if chunks < 2:
        return 0
    size = min(cores, chunks, int(chains * density.cost // _COST_PER_TEAM_THREAD))
    shares_data = chains > 1 and sum(array.nbytes for array in density.arrays) > _CACHED_BYTES
    return size if size > chains or (shares_data and size >= min(cores, chains)) else 0


def run_batch(
    batch: Workload, own: Step, others: Step, threads: int, poll: Callable[[], None]
) -> None:
    """Return once the chains are finished or stopped. No thread outlives this call."""
    batch.run["thread_count"] = threads
    own_work, *others_work = batch.share_refit_work(threads)
    running, ended = [], set()

    def help_out(lock: _thread.LockType, work: int) -> None:
        try:
            with batch.running():  # some BLAS builds keep a limit for each thread
                others(batch.address, work, math.inf)
        finally:
            ended.add(lock)
            lock.release()

    try:
        for work in others_work:
            lock = _thread.allocate_lock()
            lock.acquire()
            # threading.Thread would wait for it to start, which is a part of a small fit's time.
            try:
                _thread.start_new_thread(help_out, (lock, work))
            except RuntimeError:  # A limit leaves no room for its stack. Fewer draw the same.
                break
            running.append(lock)

        # The cost is only an estimate, so the clock says how much work fits between two polls.
        budget = batch.step_cost
        polled = started = time.perf_counter()
        while own(batch.address, own_work, budget):
            batch.discard_warmup()
            now = time.perf_counter()
            budget *= min(16, _POLL_SECONDS / (now - started + 1e-9))
            if now - polled > _POLL_SECONDS / 2:
                poll()
                polled = now = time.perf_counter()
            started = now
        while running:
            if running[-1].acquire(timeout=_POLL_SECONDS):
                running.pop()
            else:
                poll()
    finally:
        batch.run["stop"] = True
        for lock in running:
            if lock not in ended:  # Ctrl-C may have come just after this thread took the lock
                lock.acquire()
