"""Draws and their statistics: of one slice of a chain, and of a whole run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ppl_core.kernel import ArraySpec
from samplers.job import ChainState, Job

# In the order of the columns in ppl_record.h.
STATS = {
    "lp": "float64",
    "energy": "float64",
    "energy_error": "float64",
    "max_energy_error": "float64",
    "acceptance_rate": "float64",
    "step_size": "float64",
    "step_size_bar": "float64",
    "n_steps": "int64",
    "tree_depth": "int64",
    "index_in_trajectory": "int64",
    "divergences": "int64",
    "diverging": "bool",
    "reached_max_treedepth": "bool",
    "accepted": "bool",
}
_NOT_REPORTED = {
    "nuts": ("accepted",),
    "hmc": ("tree_depth", "index_in_trajectory", "reached_max_treedepth"),
}


def stat_types(step_name: str) -> dict[str, str]:
    """Return the dtype of each statistic that a kind of step reports."""
    return {name: dtype for name, dtype in STATS.items() if name not in _NOT_REPORTED[step_name]}


@dataclass(frozen=True, eq=False)
class Draws:
    """Consecutive draws of one chain, from number `first` on. Arrays are shaped (draw, ...)."""

    first: int
    values: tuple[np.ndarray, ...]
    """One array for each of `Job.outputs`."""
    stats: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.stats["lp"])

    def part(self, start: int, stop: int | None = None) -> Draws:
        """Return a view of the draws from number `start` up to `stop`, as far as there are any."""
        start = max(start, self.first)
        span = slice(start - self.first, None if stop is None else max(stop - self.first, 0))
        stats = {name: array[span] for name, array in self.stats.items()}
        return Draws(start, tuple(array[span] for array in self.values), stats)


@dataclass(frozen=True, eq=False)
class Slice:
    """A stretch of one chain, and its state at the end. Either part may be empty."""

    state: ChainState
    warmup: Draws
    """Always empty unless the settings keep warm-up draws."""
    draws: Draws


@dataclass(frozen=True, eq=False)
class Trace:
    """One phase of all chains. Arrays are shaped (chain, draw, ...).

    Chain `i` has `counts[i]` draws. What lies behind them is zero.
    """

    values: tuple[np.ndarray, ...]
    stats: dict[str, np.ndarray]
    counts: np.ndarray

    @classmethod
    def empty(cls, outputs: Sequence[ArraySpec], step_name: str, chains: int, draws: int) -> Trace:
        shape = (chains, draws)
        return cls(
            tuple(np.zeros(shape + spec.shape, spec.dtype) for spec in outputs),
            {name: np.zeros(shape, dtype) for name, dtype in stat_types(step_name).items()},
            np.zeros(chains, np.int64),
        )

    def put(self, row: int, draws: Draws) -> None:
        if not len(draws):
            return
        span = slice(draws.first, draws.first + len(draws))
        for array, part in zip(self.values, draws.values, strict=True):
            array[row, span] = part
        for name, array in self.stats.items():
            array[row, span] = draws.stats[name]
        self.counts[row] = max(self.counts[row], span.stop)

    def rows(self, rows: slice) -> Trace:
        """Return a view of some chains."""
        stats = {name: array[rows] for name, array in self.stats.items()}
        return Trace(tuple([array[rows] for array in self.values]), stats, self.counts[rows])

    def get(self, row: int, first: int = 0) -> Draws:
        """Return a view of a chain's draws, numbered from `first`."""
        count = self.counts[row]
        values = tuple(array[row, :count] for array in self.values)
        return Draws(first, values, {name: a[row, :count] for name, a in self.stats.items()})


@dataclass(eq=False)
class Result:
    """A run. After Ctrl-C it is `interrupted`, and `draws.counts` says how far each chain got."""

    chain_ids: tuple[int, ...]
    draws: Trace
    warmup: Trace | None
    """If the settings keep it. With `tune=None` its `counts` differ between chains."""
    states: list[ChainState]
    interrupted: bool = False
    python_shares: dict[str, float] = field(default_factory=dict)
    """Of the time for which chains ran, the part that each Python function took, by name."""

    @classmethod
    def empty(cls, job: Job) -> Result:
        settings = job.settings
        layout = (job.outputs, settings.step.name, len(settings.chain_ids))
        warmup = Trace.empty(*layout, settings.longest_warmup) if settings.keep_warmup else None
        draws = Trace.empty(*layout, settings.draws)
        return cls(settings.chain_ids, draws, warmup, job.initial_states())

    def add(self, piece: Slice) -> None:
        """Take in a chain's next slice."""
        row = self.chain_ids.index(piece.state.chain_id)
        self.states[row] = piece.state
        self.draws.put(row, piece.draws)
        if self.warmup is not None:
            self.warmup.put(row, piece.warmup)
