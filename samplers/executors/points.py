"""A log density at many points, with no Python between them."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ppl_core.kernel import Kernel, address_of
from ppl_core.native import system
from samplers.library import load_unit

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
        self._kernel, self._local = kernel.load(), threading.local()
        self._has_callbacks = any(not routine.uses_blas for routine in kernel.routines)
        cost = kernel.cost + _COST_OF_CALLBACK * self._has_callbacks
        self._piece = max(1, int(_COST_OF_PIECE / (cost + 1)))

    def __call__(
        self,
        tables: Mapping[int, np.ndarray],
        shared: Mapping[int, np.ndarray],
        advance: Callable[[int], object] = lambda _: None,
        gradients: np.ndarray | None = None,
    ) -> np.ndarray:
        """Take inputs by number: a row of `tables` for each point, `shared` by all, or else 0.

        `gradients`, if given, is a C-ordered array that gets the second output of each point.
        """
        kernel, specs = self._kernel, self._kernel.kernel.inputs
        arrays = {k: np.ascontiguousarray(x, specs[k].storage) for k, x in tables.items()}
        places, sizes = np.zeros((2, len(specs)), np.int64)
        logps = np.empty(len(next(iter(arrays.values()))))
        for k, array in arrays.items():
            assert array.size == len(logps) * specs[k].size
            places[k], sizes[k] = address_of(array), specs[k].size
        described = len(specs), address_of(places), address_of(sizes)
        slopes = (0, 0) if gradients is None else (address_of(gradients), gradients.shape[1])
        outputs = address_of(logps), *slopes

        def work(first: int) -> int:
            if not hasattr(self._local, "call"):
                self._local.call = kernel.prepared(*[0] * len(specs))
            call, last = self._local.call, min(first + self._piece, len(logps))
            for k, buffer in enumerate(call.inputs):
                buffer[:] = np.ravel(shared.get(k, 0))
            with kernel.running():
                status = _native()(*call.arguments, *described, first, last, *outputs)
            kernel.raise_for(status)
            return last - first

        firsts = range(0, len(logps), self._piece)
        is_shared = len(firsts) > 1 and not self._has_callbacks
        pool = ThreadPoolExecutor(system.available_cores(), "ppl-density") if is_shared else None
        try:
            for done in pool.map(work, firsts) if pool else map(work, firsts):
                advance(done)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)
        return np.where(np.isfinite(logps), logps, -np.inf)
