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
from samplers.timing import Timing
from samplers.updates import LoadedUpdates

BatchT = TypeVar("BatchT", bound=Chains)


class Engine(ABC, Generic[BatchT]):
    """A job with its kernels compiled for a device."""

    job: Job

    @abstractmethod
    def new_batch(
        self, states: Sequence[ChainState], transitions: int, lengths: tuple[int, int]
    ) -> BatchT: ...

    @abstractmethod
    def drive(self, batch: BatchT, cores: int, poll: Callable[[], None]) -> None:
        """Run the chains until they are finished or stopped."""

    def run(self, *, cores: int = 1, progress: Progress | None = None) -> Result:
        """Run every chain from its start to its end, or until Ctrl-C."""
        chains = LoadedChains(self, self.job.initial_states())
        try:
            chains.run(cores, progress)
        except KeyboardInterrupt:
            return chains.result(interrupted=True)
        return chains.result()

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
        chains = LoadedChains(self, states, transitions)
        chains.run(cores, progress, should_stop, seconds)
        return chains.slices()


class LoadedChains:
    """Chains that stay in an engine's memory, with room for the draws of so many transitions."""

    def __init__(
        self, engine: Engine[Any], states: Sequence[ChainState], transitions: int | None = None
    ) -> None:
        settings = engine.job.settings
        if transitions is None:
            transitions = settings.longest_warmup + settings.draws
        warmup = max(
            (s.warmup_length or 0) - s.tuned if s.is_current else settings.longest_warmup
            for s in states
        )
        draws = max(settings.draws - min(state.drawn for state in states), 0)
        lengths = min(warmup, transitions) if settings.keep_warmup else 0, min(draws, transitions)
        self.batch: Chains = engine.new_batch(states, transitions, lengths)
        self._engine, self._first_states = engine, states
        self._given = [(state.tuned * state.is_current, state.drawn) for state in states]
        """The numbers of each chain's first warm-up draw and first draw that no slice has had."""

    def run(
        self,
        cores: int = 1,
        progress: Progress | None = None,
        should_stop: Callable[[], bool] | None = None,
        seconds: float | None = None,
    ) -> None:
        """As `Engine.advance`. After `should_stop`, another call goes on from the same gradient."""
        batch = self.batch
        deadline = math.inf if seconds is None else time.monotonic() + seconds

        def watch() -> None:
            batch.run["wind_up"] = time.monotonic() >= deadline
            if should_stop is not None and should_stop():
                batch.run["stop"] = True

        def poll() -> None:
            watch()
            if progress is not None and progress.enabled:
                now = batch.scalars
                counts = now["tuned"] + now["drawn"], now["warmup_length"], now["divergences"]
                ids = [state.chain_id for state in self._first_states]
                for report in zip(ids, *[x.tolist() for x in counts], strict=True):
                    progress.report(*report)

        batch.run["stop"] = False
        watch()
        with (progress.timing if progress else Timing()).measuring(self._engine.job.kernels):
            self._engine.drive(batch, cores, poll)
        batch.raise_failure()
        poll()

    def slices(self) -> list[Slice]:
        """Return each chain's state, and views of its draws since the last call."""
        warmup, draws = self.batch.trace(warmup=True), self.batch.trace(warmup=False)
        slices = []
        for row, state in enumerate(self.batch.states()):
            first, given = self._first_states[row], self._given[row]
            parts = (
                warmup.get(row, first.tuned * first.is_current).part(given[0]),
                draws.get(row, first.drawn).part(given[1]),
            )
            self._given[row] = parts[0].first + len(parts[0]), parts[1].first + len(parts[1])
            slices.append(Slice(state, *parts))
        return slices

    def result(self, interrupted: bool = False) -> Result:
        """Return the whole run, if its chains were loaded before they had started."""
        batch, settings = self.batch, self._engine.job.settings
        warmup = batch.trace(warmup=True) if settings.keep_warmup else None
        draws = batch.trace(warmup=False)
        return Result(settings.chain_ids, draws, warmup, batch.states(), interrupted)


class LoadedJob(Engine[Batch]):
    """A job with its kernels compiled for this CPU. Several threads may use it at once."""

    def __init__(self, job: Job, sampler: library.SamplerLibrary | None = None) -> None:
        self.job = job
        library.prefetch()
        self._kernels = job.density.load(), job.variables.load() if job.variables else None
        self._updates = LoadedUpdates(job) if job.updates else None
        self._centring = job.centring.load() if job.centring else None
        self._library = sampler or library.library()

    def new_batch(
        self, states: Sequence[ChainState], transitions: int, lengths: tuple[int, int]
    ) -> Batch:
        batch = Batch(
            self.job, self._library, self._kernels, states, transitions, lengths, self._centring
        )
        if self._updates:
            batch.add_updates(self._updates)
        return batch

    def drive(self, batch: Batch, cores: int, poll: Callable[[], None]) -> None:
        chains = len(batch.scalars)
        team = threads.team_size(self.job.density, chains, cores)
        with batch.running():
            threads.run_batch(batch, self._library, team, team or min(cores, chains), poll)
