"""A log density at many points, with no Python between them."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl_core.kernel import Kernel, address_of
from ppl_core.native import system
from samplers.library import load_unit
from samplers.pieces import run_pieces

_COST_OF_PIECE = 2e7
"""Of the points between two chances for Ctrl-C and progress, which is some milliseconds."""
_COST_OF_CALLBACK = 1e6


@functools.cache
def _native() -> Callable[..., Any]:
    return load_unit("points.c").function(
        "ppl_log_densities", f"int(*)({', '.join(['intptr_t'] * 11)})"
    )


class LogDensities:
    """Runs a kernel whose outputs are a log density and its gradient."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel.load()
        self._has_callbacks = any(not routine.uses_blas for routine in kernel.routines)
        cost = kernel.cost + _COST_OF_CALLBACK * self._has_callbacks
        self._piece = max(1, int(_COST_OF_PIECE / (cost + 1)))

    def __call__(
        self,
        tables: Mapping[int, np.ndarray],
        cases: Sequence[Mapping[int, np.ndarray]],
        cores: int | None = None,
        advance: Callable[[int], object] = lambda _: None,
        gradients: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return an array of shape (case, point).

        Inputs go by number: `tables` have a row for each point, each case sets the same others, and
        the rest are 0. With one case, `gradients` may be a C-ordered array to fill.
        """
        kernel, specs, local = self._kernel, self._kernel.kernel.inputs, threading.local()
        arrays = {k: np.ascontiguousarray(x, specs[k].storage) for k, x in tables.items()}
        places, sizes = np.zeros((2, len(specs)), np.int64)
        count = len(next(iter(arrays.values())))
        logps = np.empty((len(cases), count))
        for k, array in arrays.items():
            assert array.size == count * specs[k].size
            places[k], sizes[k] = address_of(array), specs[k].size
        inputs = len(specs), address_of(places), address_of(sizes)
        slopes = (0, 0) if gradients is None else (address_of(gradients), gradients.shape[1])

        def work(piece: tuple[int, int]) -> int:
            if not hasattr(local, "call"):
                local.call = kernel.prepared(*[0] * len(specs))
            case, first = piece
            for k, values in cases[case].items():
                local.call.inputs[k][:] = values.ravel()
            last = min(first + self._piece, count)
            outputs = address_of(logps[case]), *slopes
            with kernel.running():
                kernel.raise_for(_native()(*local.call.arguments, *inputs, first, last, *outputs))
            return last - first

        pieces = itertools.product(range(len(cases)), range(0, count, self._piece))
        cores = 1 if self._has_callbacks else cores or system.available_cores()
        run_pieces(work, pieces, cores if logps.size > self._piece else 1, advance)
        return np.where(np.isfinite(logps), logps, -np.inf)
