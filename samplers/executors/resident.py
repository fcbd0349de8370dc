"""Chains that stay on a GPU for the whole run, and pause only to be saved."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator

from samplers.checkpoint.environment import Environment, this_environment
from samplers.devices import load
from samplers.engine import LoadedChains
from samplers.job import ChainState, Job
from samplers.progress import Progress
from samplers.result import Result, Slice


class Resident:
    """A slice lasts `interval()` seconds, whatever is asked for."""

    def __init__(
        self,
        job: Job,
        cores: int,
        should_stop: Callable[[], bool],
        interval: Callable[[], float],
        progress: Progress,
    ) -> None:
        self._engine, self._cores, self._progress = load(job), cores, progress
        self._should_stop, self._interval = should_stop, interval
        self._chains: LoadedChains | None = None
        self._waiting: dict[int, ChainState] = {}
        self._holds_whole_run = False

    def submit(self, state: ChainState, transitions: int, seconds: float) -> None:
        self._waiting[state.chain_id] = state

    def collect(self) -> Iterator[tuple[Slice, Environment]]:
        job, waiting, self._waiting = self._engine.job, self._waiting, {}
        started, is_whole = time.monotonic(), self._holds_whole_run
        if self._chains is None:
            self._chains = LoadedChains(self._engine, list(waiting.values()), cores=self._cores)
            is_whole = sum(not x.arrays for x in waiting.values()) == len(job.settings.chain_ids)

        looks = itertools.count()

        def should_pause() -> bool:
            has_run = next(looks) > 0
            return self._should_stop() or (
                has_run and time.monotonic() - started >= self._interval()
            )

        self._holds_whole_run = False  # in case a second Ctrl-C cuts a copy short
        self._chains.run(self._progress, should_pause)
        self._holds_whole_run = is_whole
        environment = this_environment(job.device)
        for piece in self._chains.slices():
            if (before := waiting.get(piece.state.chain_id)) is piece.state:  # it has not moved
                self._waiting[before.chain_id] = before
            elif before is not None:
                yield piece, environment

    def wind_down(self) -> Iterator[tuple[Slice, Environment]]:
        yield from ()

    def whole_run(self) -> Result | None:
        """Return the result, unless some of it was drawn before."""
        return self._chains.result() if self._chains and self._holds_whole_run else None
