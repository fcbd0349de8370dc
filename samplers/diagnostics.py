"""R-hat and ESS of many series of draws, by ArviZ's definitions, in native code."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl_core.kernel import address_of
from samplers.library import load_unit, prefetch_unit

_UNIT = "diagnostics.c"
_TYPES = {
    "ppl_normal_scores": "void(*)(intptr_t, int64_t)",
    "ppl_sort_keys": "void(*)(intptr_t, intptr_t, int64_t, int64_t)",
    "ppl_diagnostics_work": "int64_t(*)(int64_t, int64_t)",
    "ppl_diagnose": "void(*)(intptr_t, intptr_t, intptr_t, int64_t, int64_t, int64_t, double,"
    " intptr_t, intptr_t)",
}
UNDECIDED = -1
"""In place of a figure: the draws are correlated over thousands of lags, or too hard to sort."""


def prefetch() -> None:
    prefetch_unit(_UNIT)


@functools.cache
def _functions() -> dict[str, Callable[..., Any]]:
    library = load_unit(_UNIT)
    return {name: library.function(name, signature) for name, signature in _TYPES.items()}


class Screen:
    """For chains of 4 draws or more. Tail ESS is of the quantiles `tail` and `1 - tail`."""

    def __init__(self, chains: int, length: int, tail: float) -> None:
        assert length >= 4 and 0 <= tail <= 1
        self._shape, self._tail = (chains, length), tail
        self._local = threading.local()
        ranked = 2 * chains * (length // 2)
        self._scores = np.empty(2 * ranked - 1)
        _functions()["ppl_normal_scores"](address_of(self._scores), ranked)

    def __call__(self, series: np.ndarray) -> np.ndarray:
        """From (series, chain, draw) to rows of bulk ESS, tail ESS and R-hat.

        Several threads may call it at once, and it releases the GIL.
        """
        assert series.shape[1:] == self._shape
        native, (chains, length) = _functions(), self._shape
        draws, count = np.ascontiguousarray(series, np.float64), len(series)
        (keys, work), figures = self._workspace(count), np.empty((count, 3))
        native["ppl_sort_keys"](address_of(draws), address_of(keys), *keys.shape)
        keys.sort()
        native["ppl_diagnose"](
            *map(address_of, (draws, keys, figures)),
            *(count, chains, length, self._tail),
            *map(address_of, (self._scores, work)),
        )
        return figures.T

    def _workspace(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each thread keeps its own, since fresh pages would cost as much as the arithmetic."""
        local, (chains, length) = self._local, self._shape
        if len(getattr(local, "keys", ())) < count:
            local.keys = np.empty((count, chains * length), np.int64)
            local.work = np.zeros(_functions()["ppl_diagnostics_work"](chains, length))
        return local.keys[:count], local.work
