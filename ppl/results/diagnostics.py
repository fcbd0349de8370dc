"""A posterior as a table with a column for each element, and ArviZ's diagnostics of it."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.results.container import uses_trees


class Columns:
    """The elements of some variables, numbered in order."""

    def __init__(self, posterior: Any, names: Sequence[str]) -> None:
        self.arrays = {name: posterior[name].transpose("chain", "draw", ...) for name in names}
        sizes = [math.prod(array.shape[2:]) for array in self.arrays.values()]
        self._names = list(self.arrays)
        self._starts = [0, *itertools.accumulate(sizes)]
        self._shape = posterior.sizes["chain"], posterior.sizes["draw"]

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

    def draws(self, columns: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return a copy of some columns, shaped (chain, draw, column)."""
        table = np.empty((len(columns), *self._shape))
        for row, column in zip(table, columns, strict=True):
            row[...] = self.arrays[self.variable(column)].values[(..., *self._index(column))]
        return np.moveaxis(table, 0, -1)


class Diagnostics(NamedTuple):
    """For each column. One that is constant, or has a NaN, may have NaN for any of them."""

    bulk_ess: np.ndarray
    tail_ess: np.ndarray
    rhat: np.ndarray

    @property
    def ess(self) -> np.ndarray:
        return np.fmin(self.bulk_ess, self.tail_ess)


def diagnose(draws: np.ndarray) -> Diagnostics:
    """Diagnose draws shaped (chain, draw, column). A lone chain's R-hat compares its parts."""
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
        bulk, tail = (stats.ess(table(draws), method=kind)["x"].values for kind in ("bulk", "tail"))
        return Diagnostics(bulk, tail, stats.rhat(table(several))["x"].values)
