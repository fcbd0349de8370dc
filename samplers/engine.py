"""A job loaded into this process."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from samplers import library, threads
from samplers.batch import Batch
from samplers.chains import Chains
from samplers.job import ChainState, Job
from samplers.progress import Progress
from samplers.result import Result, Slice
from samplers.updates import LoadedUpdates

BatchT = TypeVar("BatchT", bound=Chains)


class Engine(ABC, Generic[BatchT]):
    """A job with its kernels compiled for a device."""

    job: Job

    @abstractmethod
    def _new_batch(
        self, states: Sequence[ChainState], transitions: int, lengths: tuple[int, int]
    ) -> BatchT: ...

    @abstractmethod
    def _drive(self, batch: BatchT, cores: int, poll: Callable[[], None]) -> None:
        """Run the chains until they are finished or stopped."""

    def run(self, *, cores: int = 1, progress: Progress | None = None) -> Result:
        """Run every chain from its start to its end, or until Ctrl-C."""
        settings, states = self.job.settings, self.job.initial_states()
        batch = self._batch(states, settings.longest_warmup + settings.draws)
        interrupted = False
        try:
            self._run(batch, states, cores, progress)
        except KeyboardInterrupt:
            interrupted = True
        warmup = batch.trace(warmup=True) if settings.keep_warmup else None
        draws = batch.trace(warmup=False)
        return Result(settings.chain_ids, draws, warmup, batch.states(), interrupted)

    def advance(
        self,
        states: Sequence[ChainState],
        *,
        transitions: int,
        seconds: float | None = None,
        cores: int = 1,
        should_stop: Callable[[], bool] | None = None,
        progress: Progress | None = None,
    ) -> list[Slice]:
        """Take each chain one slice further, on `cores` threads, the calling one among them.

        A slice has at most `transitions` transitions, for which memory is set aside. After
        `seconds`, each chain ends its slice with the transition that it is making. When
        `should_stop`, polled some 20 times a second, returns true, chains drop that transition
        and the slices may be empty. How a chain is cut into slices never changes its bits.
        KeyboardInterrupt stops the threads and passes on.
        """
        batch = self._batch(states, transitions)
        deadline = math.inf if seconds is None else time.monotonic() + seconds

        def watch() -> None:
            batch.run["wind_up"] = time.monotonic() >= deadline
            if should_stop is not None and should_stop():
                batch.run["stop"] = True

        watch()
        self._run(batch, states, cores, progress, watch)
        warmup, draws = batch.trace(warmup=True), batch.trace(warmup=False)
        return [
            Slice(
                after,
                warmup.get(row, before.tuned * before.is_current),
                draws.get(row, before.drawn),
            )
            for row, (before, after) in enumerate(zip(states, batch.states(), strict=True))
        ]

    def _batch(self, states: Sequence[ChainState], transitions: int) -> BatchT:
        settings = self.job.settings
        warmup = max(
            (s.warmup_length or 0) - s.tuned if s.is_current else settings.longest_warmup
            for s in states
        )
        draws = max(settings.draws - min(state.drawn for state in states), 0)
        lengths = min(warmup, transitions) if settings.keep_warmup else 0, min(draws, transitions)
        return self._new_batch(states, transitions, lengths)

    def _run(
        self,
        batch: BatchT,
        states: Sequence[ChainState],
        cores: int,
        progress: Progress | None,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        def poll() -> None:
            watch()
            if progress is not None and progress.enabled:
                for state, now in zip(states, batch.scalars.copy(), strict=True):
                    counts = now["tuned"] + now["drawn"], now["warmup_length"], now["divergences"]
                    progress.report(state.chain_id, *map(int, counts))

        self._drive(batch, cores, poll)
        batch.raise_failure()
        poll()


class LoadedJob(Engine[Batch]):
    """A job with its kernels compiled for this CPU. Several threads may use it at once."""

    def __init__(self, job: Job, sampler: library.SamplerLibrary | None = None) -> None:
        self.job = job
        library.prefetch()
        self._kernels = job.density.load(), job.variables.load() if job.variables else None
        self._updates = LoadedUpdates(job.updates) if job.updates else None
        self._centring = job.centring.load() if job.centring else None
        self._library = sampler or library.library()

    def _new_batch(
        self, states: Sequence[ChainState], transitions: int, lengths: tuple[int, int]
    ) -> Batch:
        batch = Batch(
            self.job, self._library, self._kernels, states, transitions, lengths, self._centring
        )
        if self._updates:
            batch.add_updates(self._updates)
        return batch

    def _drive(self, batch: Batch, cores: int, poll: Callable[[], None]) -> None:
        chains = len(batch.scalars)
        team = threads.team_size(self.job.density, chains, cores)
        with batch.running():
            threads.run_batch(batch, self._library, team, team or min(cores, chains), poll)


def load(job: Job) -> Engine[Any]:
    """Load a job onto the device that its kernels are for."""
    if job.device == "cpu":
        return LoadedJob(job)
    from samplers.cuda import DeviceJob

    return DeviceJob(job)
