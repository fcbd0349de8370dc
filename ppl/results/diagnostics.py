"""A posterior as a table with a column for each element, and ArviZ's diagnostics of it."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.results.container import uses_trees

FEW_CHAINS = 16
_VALUES_AT_ONCE = 2**21
_VALUES_FOR_QUANTILES = 2**14
_FEWEST_RANKED = 3
_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_STRAY_SHARE = 0.75
"""Of a chain's draws, in one 5% tail of all."""


class Columns:
    """The elements of some variables, numbered in order."""

    def __init__(self, posterior: Any, names: Sequence[str]) -> None:
        self.arrays = {name: posterior[name].transpose("chain", "draw", ...) for name in names}
        sizes = [math.prod(array.shape[2:]) for array in self.arrays.values()]
        self._names = list(self.arrays)
        self._starts = [0, *itertools.accumulate(sizes)]
        self.shape = posterior.sizes["chain"], posterior.sizes["draw"]

    def __len__(self) -> int:
        return self._starts[-1]

    def of(self, name: str) -> np.ndarray:
        """Return the numbers of a variable's columns, in its shape."""
        first, shape = self._starts[self._names.index(name)], self.arrays[name].shape[2:]
        return np.arange(first, first + math.prod(shape)).reshape(shape)

    def variable(self, column: int) -> str:
        return self._names[bisect.bisect_right(self._starts, column) - 1]

    def _index(self, column: int) -> tuple[Any, ...]:
        place = bisect.bisect_right(self._starts, column) - 1
        shape = self.arrays[self._names[place]].shape[2:]
        return np.unravel_index(column - self._starts[place], shape)

    def label(self, column: int) -> str:
        """Name an element as ArviZ's summary does, such as `alpha[Aitkin]`."""
        name = self.variable(column)
        array = self.arrays[name]
        axes = zip(array.dims[2:], self._index(column), strict=True)
        labels = [str(array.get_index(dim)[i]) for dim, i in axes]
        return f"{name}[{', '.join(labels)}]" if labels else name

    def draws(
        self, columns: Sequence[int] | np.ndarray, chains: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return a copy of some columns, shaped (chain, draw, column)."""
        table = np.empty((len(columns), len(np.arange(self.shape[0])[chains]), self.shape[1]))
        for row, column in zip(table, columns, strict=True):
            row[...] = self.arrays[self.variable(column)].values[(..., *self._index(column))][
                chains
            ]
        return np.moveaxis(table, 0, -1)


class Diagnostics(NamedTuple):
    """For each column. One that is constant, or has a NaN, may have NaN for ESS and R-hat."""

    bulk_ess: np.ndarray
    tail_ess: np.ndarray
    rhat: np.ndarray
    stray: np.ndarray
    """The row of a chain that keeps apart from many others, or -1. R-hat hardly feels just one."""

    @property
    def ess(self) -> np.ndarray:
        return np.fmin(self.bulk_ess, self.tail_ess)


def diagnose(columns: Columns, chosen: np.ndarray, enough: float = 0) -> Diagnostics:
    """Diagnose some columns from all their draws. A lone chain's R-hat compares its parts.

    Ranking the draws of a thousand chains takes far longer than a GPU takes to make them. So with
    many chains ArviZ gets the columns that a quick estimate finds worst, and any whose ESS is not
    clearly `enough`. The others keep the estimate, if it is no worse than what ArviZ found.
    """
    chains, length = columns.shape
    figures, stray = np.full((3, len(chosen)), np.nan), np.full(len(chosen), -1)
    exact = np.arange(len(chosen))
    if chains > FEW_CHAINS and len(chosen):
        ess = np.empty(len(chosen))
        for block in _blocks(columns, exact):
            for k, draws in zip(
                block, np.moveaxis(columns.draws(chosen[block]), -1, 0), strict=True
            ):
                ess[k], stray[k] = _estimate(draws)
        figures[:] = ess, ess, np.sqrt(1 + 2 * chains / ess - 2 / length)
        affordable = max(len(chosen) * FEW_CHAINS // chains, _VALUES_AT_ONCE // (chains * length))
        count = max(affordable, _FEWEST_RANKED, np.count_nonzero(ess < 2 * enough))
        exact = np.argsort(ess, kind="stable")[:count]
    for block in _blocks(columns, exact):
        figures[:, block] = _by_arviz(columns.draws(chosen[block]))
    if len(exact) < len(chosen):
        np.fmax(figures[:2], np.fmin.reduce(figures[:2, exact], axis=None), out=figures[:2])
        np.fmin(figures[2], np.fmax.reduce(figures[2, exact]), out=figures[2])
    return Diagnostics(figures[0], figures[1], figures[2], stray)


def _blocks(columns: Columns, numbers: np.ndarray) -> Iterator[np.ndarray]:
    width = max(_VALUES_AT_ONCE // math.prod(columns.shape), 1)
    return (numbers[first : first + width] for first in range(0, len(numbers), width))


def _estimate(draws: np.ndarray) -> tuple[float, int]:
    """Return a rough ESS, from how half chains differ in their quantiles, and any stray chain."""
    chains, length = draws.shape
    half = length // 2
    halves = draws[:, : 2 * half].reshape(2 * chains, half)
    some = draws[:, :: max(draws.size // _VALUES_FOR_QUANTILES, 1)]
    lowest, low, middle, high, highest = np.quantile(some, _LEVELS, method="lower")
    sides = (halves < lowest, halves < low, halves < middle, halves > high, halves > highest)
    shares = np.array([np.count_nonzero(side, axis=1) for side in sides]) / half
    mean, variance = shares.mean(axis=1), shares.var(axis=1, ddof=1)
    differ = variance > 0
    sizes = len(halves) * (mean * (1 - mean))[differ] / variance[differ]
    is_stray = (shares[[0, -1]].reshape(2, chains, 2).mean(axis=2) > _STRAY_SHARE).any(axis=0)
    if low < high:
        is_stray |= (draws == draws[:, :1]).all(axis=1)
    return float(sizes.min(initial=np.inf)), int(is_stray.argmax()) if is_stray.any() else -1


def _by_arviz(draws: np.ndarray) -> list[np.ndarray]:
    """Return bulk ESS, tail ESS and R-hat of draws shaped (chain, draw, column)."""
    import xarray

    if uses_trees():
        import arviz_stats as stats
    else:
        import arviz as stats

    def table(array: np.ndarray) -> Any:
        return xarray.Dataset({"x": (("chain", "draw", "column"), array)})

    half = draws.shape[1] // 2
    several = draws if len(draws) > 1 else draws[0, : 2 * half].reshape(2, half, -1)
    with np.errstate(all="ignore"):
        sizes = [stats.ess(table(draws), method=kind)["x"].values for kind in ("bulk", "tail")]
        return [*sizes, stats.rhat(table(several))["x"].values]
