"""A job loaded into this process."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from samplers import library, threads
from samplers.batch import Batch
from samplers.chains import Chains, Traces, new_trace
from samplers.footprint import Footprint, waves_of
from samplers.job import ChainState, Job
from samplers.progress import Progress
from samplers.result import Result, Slice, Trace, stat_types
from samplers.timing import Timing
from samplers.updates import LoadedUpdates

BatchT = TypeVar("BatchT", bound=Chains)


class Engine(ABC, Generic[BatchT]):
    """A job with its kernels compiled for a device."""

    job: Job
    footprint: Footprint

    @abstractmethod
    def chains_at_once(self, chains: int, cores: int, reserved: int, brief: bool) -> int:
        """Return the most for one batch, if `reserved` bytes of the host's are for other uses."""

    @abstractmethod
    def new_batch(
        self, states: Sequence[ChainState], transitions: int, traces: Traces
    ) -> BatchT: ...

    @abstractmethod
    def drive(self, batch: BatchT, cores: int, poll: Callable[[], None]) -> None:
        """Run the chains until they are finished or stopped."""

    def run(self, *, cores: int = 1, progress: Progress | None = None) -> Result:
        """Run every chain from its start to its end, or until Ctrl-C."""
        brief = not self.job.keeps_states
        chains = LoadedChains(self, self.job.initial_states(), cores=cores, brief=brief)
        try:
            chains.run(progress)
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
        chains = LoadedChains(self, states, transitions, cores=cores)
        chains.run(progress, should_stop, seconds)
        return chains.slices()


class LoadedChains:
    """Chains that an engine runs, with room for the draws of so many transitions.

    Large ones go through its memory in waves, each of which runs to its end. A chain that waits, or
    is done, is only a state. With `brief`, that is no state to carry on from.
    """

    def __init__(
        self,
        engine: Engine[Any],
        states: Sequence[ChainState],
        transitions: int | None = None,
        *,
        cores: int = 1,
        brief: bool = False,
    ) -> None:
        settings, sizes = engine.job.settings, engine.footprint
        if transitions is None:
            transitions = settings.longest_warmup + settings.draws
        warmup = max(
            (s.warmup_length or 0) - s.tuned if s.is_current else settings.longest_warmup
            for s in states
        )
        draws = max(settings.draws - min(state.drawn for state in states), 0)
        lengths = min(warmup, transitions) if settings.keep_warmup else 0, min(draws, transitions)
        reserved = sum(lengths) * sizes.draw + (sizes.ended if brief else sizes.sampling)
        most = engine.chains_at_once(len(states), cores, len(states) * reserved, brief)
        self._waves = deque(waves_of(len(states), most))
        """The first is in the batch, if there is one."""
        self._batch: Chains | None = None
        self._traces = [new_trace(engine.job, len(states), length) for length in lengths]
        self._engine, self._transitions = engine, transitions
        self._cores, self._brief = cores, brief
        self._states = list(states)
        """As they were when each chain was last outside the batch."""
        self._firsts = [(state.tuned * state.is_current, state.drawn) for state in states]
        """The numbers of each chain's first warm-up draw and first draw in the traces,"""
        self._given = list(self._firsts)
        """and of the first that no slice has had."""

    @property
    def is_finished(self) -> bool:
        return len(self._waves) == 1 and self._batch is not None and self._batch.is_finished

    def run(
        self,
        progress: Progress | None = None,
        should_stop: Callable[[], bool] | None = None,
        seconds: float | None = None,
    ) -> None:
        """As `Engine.advance`. After `should_stop`, another call goes on from the same gradient."""
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        with (progress.timing if progress else Timing()).measuring(self._engine.job.kernels):
            while self._run_wave(progress, should_stop, deadline) and len(self._waves) > 1:
                self._states = self.states()
                self._batch = None
                self._waves.popleft()

    def _run_wave(
        self, progress: Progress | None, should_stop: Callable[[], bool] | None, deadline: float
    ) -> bool:
        """Return whether it is finished."""
        rows = self._waves[0]
        if self._batch is None:
            traces = [trace and trace.rows(rows) for trace in self._traces]
            self._batch = self._engine.new_batch(self._states[rows], self._transitions, traces)
        batch = self._batch

        def watch() -> None:
            batch.run["wind_up"] = time.monotonic() >= deadline
            if should_stop is not None and should_stop():
                batch.run["stop"] = True

        def poll() -> None:
            watch()
            if progress is not None and progress.enabled:
                now = batch.scalars
                counts = now["tuned"] + now["drawn"], now["warmup_length"], now["divergences"]
                ids = [state.chain_id for state in self._states[rows]]
                for report in zip(ids, *[x.tolist() for x in counts], strict=True):
                    progress.report(*report)

        batch.run["stop"] = False
        watch()
        try:
            self._engine.drive(batch, self._cores, poll)
        finally:
            batch.count_draws()
        batch.raise_failure()
        poll()
        return batch.is_finished

    def states(self) -> list[ChainState]:
        states = list(self._states)
        if self._batch is not None:
            states[self._waves[0]] = self._batch.states(brief=self._brief)
        return states

    def tuned(self) -> np.ndarray:
        """Return each state's `tuned`, in less time than `states` takes."""
        assert self._batch is not None and self.is_finished
        earlier = [state.tuned for state in self._states[: self._waves[0].start]]
        return np.concatenate([np.array(earlier, np.int64), self._batch.scalars["tuned"]])

    def trace(self, *, warmup: bool) -> Trace:
        job, trace = self._engine.job, self._traces[not warmup]
        if trace is None:
            return Trace.empty(job.outputs, job.settings.step.name, len(self._states), 0)
        values = zip(trace.values, job.outputs, strict=True)
        return Trace(
            tuple(array.astype(spec.dtype, copy=False) for array, spec in values),
            {name: trace.stats[name] for name in stat_types(job.settings.step.name)},
            trace.counts.copy(),
        )

    def slices(self) -> list[Slice]:
        """Return each chain's state, and views of its draws since the last call."""
        warmup, draws = self.trace(warmup=True), self.trace(warmup=False)
        slices = []
        for row, state in enumerate(self.states()):
            first, given = self._firsts[row], self._given[row]
            parts = (
                warmup.get(row, first[0]).part(given[0]),
                draws.get(row, first[1]).part(given[1]),
            )
            self._given[row] = parts[0].first + len(parts[0]), parts[1].first + len(parts[1])
            slices.append(Slice(state, *parts))
        return slices

    def result(self, interrupted: bool = False) -> Result:
        """Return the whole run, if its chains were loaded before they had started."""
        settings = self._engine.job.settings
        warmup = self.trace(warmup=True) if settings.keep_warmup else None
        draws = self.trace(warmup=False)
        return Result(settings.chain_ids, draws, warmup, self.states(), interrupted)


class LoadedJob(Engine[Batch]):
    """A job with its kernels compiled for this CPU. Several threads may use it at once."""

    def __init__(self, job: Job, sampler: library.SamplerLibrary | None = None) -> None:
        self.job = job
        library.prefetch()
        self._kernels = job.density.load(), job.variables.load() if job.variables else None
        self._updates = LoadedUpdates(job) if job.updates else None
        self._centring = job.centring.load() if job.centring else None
        self._library = sampler or library.library()
        self.footprint = Footprint(job, self._library)

    def chains_at_once(self, chains: int, cores: int, reserved: int, brief: bool) -> int:
        return self.footprint.at_once(chains, cores, reserved, brief=brief)

    def new_batch(self, states: Sequence[ChainState], transitions: int, traces: Traces) -> Batch:
        batch = Batch(
            self.job, self._library, self._kernels, states, transitions, traces, self._centring
        )
        if self._updates:
            batch.add_updates(self._updates)
        return batch

    def drive(self, batch: Batch, cores: int, poll: Callable[[], None]) -> None:
        chains = len(batch.scalars)
        team = threads.team_size(self.job.density, chains, cores)
        with batch.running():
            library = self._library
            steps = (library.lead, library.follow) if team else (library.work, library.work)
            threads.run_batch(batch, *steps, team or min(cores, chains), poll)
