"""A posterior as a table with a column for each element, and its R-hat and ESS."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.results.container import uses_trees
from ppl_core.native import CannotCompileError, system
from samplers.diagnostics import UNDECIDED, Screen
from samplers.pieces import run_pieces
from samplers.progress import counting

FEW_CHAINS = 16
"""With more, R-hat hardly feels a single one."""
_VALUES_AT_ONCE = 2**16
_VALUES_FOR_QUANTILES = 2**14
_STRAY_SHARE = 0.75
"""Of a chain's draws, in one 5% tail of all."""
_COLUMNS_PER_THREAD = 16
"""A thread's workspace is as large as 7 columns."""


class Columns:
    """The elements of some variables, numbered in order."""

    def __init__(self, posterior: Any, names: Sequence[str]) -> None:
        self.arrays = {name: posterior[name].transpose("chain", "draw", ...) for name in names}
        sizes = [math.prod(array.shape[2:]) for array in self.arrays.values()]
        self._names = list(self.arrays)
        self._labels: dict[str, list[Any]] = {}
        self._starts = [0, *itertools.accumulate(sizes)]
        self.shape = posterior.sizes["chain"], posterior.sizes["draw"]
        self.block_width = max(_VALUES_AT_ONCE // max(math.prod(self.shape), 1), 1)
        pairs = zip(self.arrays.values(), sizes, strict=True)
        self._tables = [array.values.reshape(*self.shape, size) for array, size in pairs]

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
        if name not in self._labels:
            array = self.arrays[name]
            self._labels[name] = [array.get_index(dim) for dim in array.dims[2:]]
        places = zip(self._labels[name], self._index(column), strict=True)
        labels = [str(axis[i]) for axis, i in places]
        return f"{name}[{', '.join(labels)}]" if labels else name

    def draws(
        self, columns: Sequence[int] | np.ndarray, chains: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return a copy of some columns, shaped (chain, draw, column)."""
        columns = np.asarray(columns, int)
        table = np.empty((len(columns), len(np.arange(self.shape[0])[chains]), self.shape[1]))
        owners = np.searchsorted(self._starts, columns, "right") - 1
        # Neighbours are copied together, as many as stay in the processor's cache.
        breaks = np.flatnonzero((np.diff(owners) != 0) | (np.diff(columns) != 1)) + 1
        firsts = {*breaks, *range(0, len(columns), self.block_width)}
        for first, stop in itertools.pairwise([*sorted(firsts), len(columns)]):
            start = columns[first] - self._starts[owners[first]]
            block = self._tables[owners[first]][chains, :, start : start + stop - first]
            table[first:stop] = np.moveaxis(block, -1, 0)
        return np.moveaxis(table, 0, -1)


class Diagnostics(NamedTuple):
    """For each column. One that is constant, or has a NaN, may have NaN for ESS and R-hat."""

    bulk_ess: np.ndarray
    tail_ess: np.ndarray
    rhat: np.ndarray
    stray: np.ndarray
    """The row of a chain that keeps apart from many others, or -1."""

    @property
    def ess(self) -> np.ndarray:
        return np.fmin(self.bulk_ess, self.tail_ess)


def diagnose(columns: Columns, cores: int | None = None, progressbar: bool = False) -> Diagnostics:
    """Diagnose each column from all its draws. A lone chain's R-hat compares its quarters.

    The figures are ArviZ's to rounding, but a native screen finds them: ArviZ takes longer to
    import than a small fit takes, and milliseconds a column. It gets those that the screen leaves.
    """
    figures_of, numbers = screen_for(*columns.shape), np.arange(len(columns))
    figures, stray = np.empty((3, len(columns))), np.full(len(columns), -1)

    def work(first: int) -> int:
        block = numbers[first : first + columns.block_width]
        draws = columns.draws(block)
        figures[:, block] = figures_of(draws)
        if len(draws) > FEW_CHAINS:
            stray[block] = [_stray(column) for column in np.moveaxis(draws, -1, 0)]
        return len(block)

    firsts = range(0, len(columns), columns.block_width)
    threads = min(len(firsts), len(columns) // _COLUMNS_PER_THREAD)
    threads = min(threads, cores or system.available_cores()) if threads > 1 else 1
    with counting("Checking convergence", len(columns), "elements", progressbar) as advance:
        run_pieces(work, firsts, threads, advance)
    return Diagnostics(figures[0], figures[1], figures[2], stray)


def confirm(columns: Columns, found: Diagnostics) -> None:
    """Put in ArviZ's own figures for the columns that are worst by each."""
    figures = found.bulk_ess, found.tail_ess, found.rhat
    signed = (found.bulk_ess, found.tail_ess, -found.rhat)
    worst = np.unique([np.nanargmin(x) for x in signed if not np.isnan(x).all()])
    if worst.size:
        for figure, judged in zip(figures, _by_arviz(columns.draws(worst)), strict=True):
            figure[worst] = judged


def screen_for(chains: int, length: int) -> Callable[[np.ndarray], Any]:
    """Return a quick equal of `_by_arviz`, for chains of this size."""
    try:
        screen = Screen(chains, length, _tail_share())
        quarters = Screen(2, length // 2, _tail_share()) if chains == 1 else None
    except CannotCompileError:  # a GPU, or a stored fit, needs none
        return _by_arviz

    def figures_of(draws: np.ndarray) -> np.ndarray:
        figures = screen(np.moveaxis(draws, -1, 0))
        if quarters:
            figures[2] = quarters(np.moveaxis(_several(draws), -1, 0))[2]
        if (left := (figures == UNDECIDED).any(axis=0)).any():
            figures[:, left] = _by_arviz(draws[..., left])
        return figures

    return figures_of


def _stray(draws: np.ndarray) -> int:
    """Return the first chain that never moves, or lies mostly in one tail of all draws, or -1."""
    some = draws[:, :: max(draws.size // _VALUES_FOR_QUANTILES, 1)]
    lowest, low, high, highest = np.quantile(some, (0.05, 0.25, 0.75, 0.95), method="lower")
    outside = [np.count_nonzero(side, axis=1) for side in (draws < lowest, draws > highest)]
    is_stray = np.maximum(*outside) > _STRAY_SHARE * draws.shape[1]
    if low < high:
        is_stray |= (draws == draws[:, :1]).all(axis=1)
    return int(is_stray.argmax()) if is_stray.any() else -1


def _tail_share() -> float:
    """Return the share of draws in each tail of the installed ArviZ's tail ESS."""
    if not uses_trees():
        return 0.05
    from arviz_base import rcParams

    return float(1 - rcParams["stats.ci_prob"])


def _several(draws: np.ndarray) -> np.ndarray:
    """Make two chains of a lone one."""
    half = draws.shape[1] // 2
    return draws if len(draws) > 1 else draws[0, : 2 * half].reshape(2, half, -1)


def _by_arviz(draws: np.ndarray) -> list[np.ndarray]:
    """Return bulk ESS, tail ESS and R-hat of draws shaped (chain, draw, column)."""
    import xarray

    if uses_trees():
        import arviz_stats as stats
    else:
        import arviz as stats

    def table(array: np.ndarray) -> Any:
        return xarray.Dataset({"x": (("chain", "draw", "column"), array)})

    with np.errstate(all="ignore"):
        sizes = [stats.ess(table(draws), method=kind)["x"].values for kind in ("bulk", "tail")]
        return [*sizes, stats.rhat(table(_several(draws)))["x"].values]
