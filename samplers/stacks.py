"""Jobs that differ only in their data and seeds, run as one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from ppl_core.kernel import Kernel, stacked
from samplers.devices import load
from samplers.engine import LoadedChains
from samplers.footprint import Footprint
from samplers.job import ChainState, Job, Stream
from samplers.result import Result, Trace


def _kernels(job: Job) -> list[Kernel]:
    return [*job.kernels, *((job.centring.forward, job.centring.backward) if job.centring else ())]


def form_of(job: Job) -> Hashable:
    """Return what jobs must share to be stacked. One whose updates have kernels stands alone."""
    if any(update.kernel for update in job.updates):
        return job
    settings = {**vars(job.settings), "seed": None}.values()
    others = job.centring and job.centring.spans, job.jitter_tries, len(job.updates)
    return *[kernel.form for kernel in _kernels(job)], *settings, *others


def stack(jobs: Sequence[Job]) -> Job:
    """Return a job with the chains of each in turn, which draw just what they would alone."""
    first, ids = jobs[0], jobs[0].settings.chain_ids
    if len(jobs) == 1:
        return first

    def by_chain(values: Sequence[np.ndarray | float], shape: tuple[int, ...]) -> np.ndarray:
        rows = np.empty((len(jobs), len(ids), *shape), np.result_type(values[0]))
        for own, value in zip(rows, values, strict=True):
            own[...] = value
        return rows.reshape(len(jobs) * len(ids), *shape)

    density, *others = map(stacked, zip(*map(_kernels, jobs), strict=True))
    position, *inputs = density.inputs
    return replace(
        first,
        density=density,
        variables=first.variables and others[0],
        centring=first.centring and replace(first.centring, forward=others[1], backward=others[2]),
        settings=replace(first.settings, chain_ids=tuple(range(len(jobs) * len(ids)))),
        streams=tuple([Stream(k, job.settings.seed, i) for k, job in enumerate(jobs) for i in ids]),
        initial_points=by_chain([job.initial_points for job in jobs], position.shape),
        jitter=by_chain([job.jitter for job in jobs], position.shape),
        inputs=tuple(
            [by_chain([job.inputs[k] for job in jobs], x.shape) for k, x in enumerate(inputs)]
        ),
    )


def bytes_of(job: Job) -> int:
    """Estimate the memory that a job takes in a stack: its data, its draws and its chains."""
    sizes = Footprint(job)
    chain = job.settings.draws * sizes.draw + sizes.warming + 8 * job.density.workspace_size
    data = sum(array.nbytes for kernel in _kernels(job) for array in kernel.arrays)
    return len(job.settings.chain_ids) * chain + 2 * data


class Results:
    """Those of the jobs of a stack, by their place in it."""

    def __init__(self, chains: LoadedChains, jobs: Sequence[Job]) -> None:
        self._chains, self._ids = chains, jobs[0].settings.chain_ids
        self._draws, self._shape = chains.trace(warmup=False), (len(jobs), len(self._ids))
        self.tuned: list[int] = chains.tuned().reshape(self._shape).max(1).tolist()
        """The longest warm-up of each."""

    def values(self) -> list[np.ndarray]:
        """Return each output, shaped (job, chain, draw, ...)."""
        return [x.reshape(*self._shape, *x.shape[1:]) for x in self._draws.values]

    def _rows(self, place: int) -> slice:
        return slice(place * len(self._ids), (place + 1) * len(self._ids))

    def draws(self, place: int) -> Trace:
        return self._draws.rows(self._rows(place))

    @functools.cached_property
    def _states(self) -> list[ChainState]:
        return self._chains.states()

    def whole(self, place: int) -> Result:
        """With the chains' states, which take a while to copy."""
        return Result(self._ids, self.draws(place), None, self._states[self._rows(place)])


def run(jobs: Sequence[Job], cores: int, should_stop: Callable[[], bool]) -> Results | None:
    """Run jobs of one form, unless they are stopped. A failure of any raises."""
    job = stack(jobs)
    chains = LoadedChains(load(job), job.initial_states(), cores=cores, brief=not job.keeps_states)
    chains.run(should_stop=should_stop)
    return Results(chains, jobs) if chains.is_finished else None
