"""For how many steps a vague start would cost a covariance its digits.

The answer changes a result only by rounding, so any values will do for the unknowns.
"""

from __future__ import annotations

import numpy as np

from ppl.distributions.statespace.system import System
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import specialise
from ppl_core.graph.guards import guarded
from ppl_core.graph.node import FLOAT, Node, constant
from ppl_core.graph.walk import variables_of

_HUGE, _HARMLESS = 1e8, 100.0
"""Deviations of the start, in units of the noise: one beyond any, and one that costs few digits."""
_ROWS_PER_LAG, _MOST_ROWS = 4, 4000


def _typical(tensors: list[Node]) -> list[np.ndarray] | None:
    tensors, rng = specialise(tensors), np.random.default_rng(0)
    leaves = variables_of(tensors)
    if any(x.loops for x in tensors) or any(isinstance(n, Node) for x in leaves for n in x.shape):
        return None
    values = {x: rng.uniform(0.2, 0.8, x.static_shape) * (x.dtype == FLOAT) for x in leaves}
    arrays = evaluate(tensors, values)
    return arrays if all(np.isfinite(x).all() for x in arrays) else None


def _noise(series: np.ndarray, lags: int) -> float:
    """Estimate by an autoregression the deviation of what the past leaves open. 0 is unknown."""
    if len(series) <= lags:
        return 0.0
    rows = np.lib.stride_tricks.sliding_window_view(series[: _MOST_ROWS + lags], lags + 1)
    if len(rows := rows[np.isfinite(rows).all(1)]) < _ROWS_PER_LAG * lags:
        return 0.0
    return abs(np.linalg.qr(rows - rows.mean(0)).R[-1, -1]) / np.sqrt(len(rows))


def _count(
    factor: np.ndarray, transition: np.ndarray, design: np.ndarray, sizes: np.ndarray, steps: int
) -> int:
    """Filter a start with unit noise and no shocks, until it is harmless for good."""
    count = 0
    for time in range(steps):
        spreads = np.sqrt((factor * factor).sum(-1))
        if (spreads @ sizes).max(initial=0) < _HARMLESS:
            break
        rows = design[..., min(time, design.shape[-3] - 1), :, :]
        if not (np.abs(rows) @ spreads[..., None]).max(initial=0) < _HARMLESS:
            count = time + 1
        for row in np.moveaxis(rows[..., None, :], -3, 0):
            loads = row @ factor
            variance = 1 + (loads * loads).sum(-1, keepdims=True)
            factor = factor - factor @ loads.mT * loads / (variance + np.sqrt(variance))
        factor = transition[..., min(time, transition.shape[-3] - 1), :, :] @ factor
    return count


def vague_steps(system: System, factor: Node) -> int | None:
    """Count the steps for a start whose covariance is `factor` times its transpose. None is all."""
    return guarded(lambda: _vague_steps(system, factor))


def _vague_steps(system: System, factor: Node) -> int | None:
    used = constant(True)[None, None, None] if system.used is None else system.used
    found = _typical([factor, system.transition, system.design, used, system.values[..., :0]])
    if found is None:
        return None
    first, transition, design, mask, blank = found
    steps, design = blank.shape[-3], design * mask
    sizes = np.abs(design).max(tuple(range(design.ndim - 1)), initial=0)
    sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
    with np.errstate(all="ignore"):
        if factor.is_data and system.series is not None:
            reach = (np.sqrt((first * first).sum(-1)) * sizes).max() / _HARMLESS
            noise = _noise(evaluate([system.series])[0], len(sizes) + 1)
            if noise > reach and not _count(first / noise, transition, design, sizes, steps):
                return 0
        scales = np.abs(first * sizes[:, None]).max(-2, keepdims=True)
        huge = first * _HUGE / np.where(scales > 0, scales, 1.0)
        count = _count(huge, transition, design, sizes, steps)
    return None if count == steps else count
