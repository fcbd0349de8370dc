"""What is kept of one data set's fit, and the figures that summarise its draws."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ppl.many.keys import Key
from ppl.results.diagnostics import screen_for

QUANTILES = {"q5": 0.05, "q50": 0.5, "q95": 0.95}
FIGURES = ("mean", "sd", *QUANTILES, "ess_bulk", "ess_tail", "r_hat")
STATS = ("lp", "energy", "diverging")
"""Those of the sampler's statistics that are kept. All would be larger than a small posterior."""
_FEWEST_DRAWS = 8
_VALUES_AT_ONCE = 2**17


@dataclass(eq=False)
class Outcome:
    key: Key
    groups: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """Draws start with (chain, draw), and each `summary` with `FIGURES`. `labels` are by dim."""
    diagnostics: dict[str, float] = field(default_factory=dict)
    dims: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    error: BaseException | None = None

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for named in self.groups.values() for x in named.values())


def summarise(draws: np.ndarray) -> np.ndarray:
    """From (data set, chain, draw, ...) to (data set, figure, ...)."""
    count, chains, length, *shape = draws.shape
    size = math.prod(shape)
    series = np.moveaxis(draws.reshape(count, chains, length, size), -1, 1)
    figures = np.full((count, size, len(FIGURES)), np.nan)
    width = max(_VALUES_AT_ONCE // (chains * length), 1)
    step = max(width // max(size, 1), 1)
    for first in range(0, count, step):
        for start in range(0, size, width):
            block = np.s_[first : first + step, start : start + width]
            some = np.array(series[block], float, order="C")
            found = _figures(some.reshape(-1, chains, length))
            figures[block] = found.T.reshape(figures[block].shape)
    return np.moveaxis(figures, -1, 1).reshape(count, len(FIGURES), *shape)


_screen_for = functools.lru_cache(maxsize=1)(screen_for)


def _figures(series: np.ndarray) -> np.ndarray:
    """From (series, chain, draw), which it overwrites, to (figure, series)."""
    count, chains, length = series.shape
    figures = np.full((len(FIGURES), count), np.nan)
    if length >= _FEWEST_DRAWS:
        figures[-3:] = _screen_for(chains, length)(np.moveaxis(series, 0, -1))
    pooled, last = series.reshape(count, -1), chains * length - 1
    pooled.sort()
    with np.errstate(all="ignore"):
        for row, share in enumerate(QUANTILES.values(), 2):
            below, above = (pooled[:, end(share * last)] for end in (math.floor, math.ceil))
            figures[row] = below + (above - below) * (share * last % 1)
        figures[2:5, np.isnan(pooled[:, -1])] = np.nan
        figures[0] = pooled.mean(1)
        pooled -= figures[0, :, None]
        figures[1] = np.sqrt(np.einsum("ij,ij->i", pooled, pooled) / last)
    return figures


def worst_of(summaries: list[np.ndarray]) -> dict[str, float]:
    """Return the highest R-hat and the lowest ESS among the summaries of one fit."""
    table = np.concatenate([x[-3:].reshape(3, -1) for x in summaries], 1)
    bulk, tail = np.fmin.reduce(table[:2], 1, initial=np.nan).tolist()
    r_hat = float(np.fmax.reduce(table[2], initial=np.nan))
    return {"r_hat": r_hat, "ess_bulk": bulk, "ess_tail": tail}
