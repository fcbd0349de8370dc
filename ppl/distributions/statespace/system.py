"""A state-space model with its data, arranged so that a filter reads one number at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.axes import diagonal
from ppl.distributions.statespace.covariances import eliminate, is_coupled
from ppl.distributions.statespace.matrices import pattern_of, sides_of
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Extent, Node, constant

MOST_READINGS = 12
"""In one step. More are taken in steps of their own, so that the code does not grow with them."""


class System(NamedTuple):
    """x' = transition x + drift + noise of cov `shocks`, read as design x + independent noises.

    Each tensor has the axes of the series, then time, and then two more. The start has no time.
    """

    transition: Node
    drift: Node
    shocks: Node
    design: Node
    noises: Node
    """The variances, as a column."""
    values: Node
    seen: Node | None
    """Which values count. None is all."""
    used: Node | None
    """Which values the covariances take as seen. It may differ after the end of a series."""
    initial_mean: Node
    initial_cov: Node
    is_settled: np.ndarray
    """Which states start no more uncertain than they go on, and apart from the others."""
    series: Node | None
    """The values as given, if they are those of a single series of numbers and cannot change."""

    @property
    def steps(self) -> Extent:
        return self.values.shape[-3]


def _shared_mask(seen: np.ndarray) -> np.ndarray:
    """Nothing comes after the end of a series, so ragged ones can share their covariances."""
    goes_on = np.flip(np.flip(seen.sum((-2, -1)), -1).cumsum(-1), -1) > 0
    missed = ~seen & goes_on[..., None, None]
    for axis in range(seen.ndim - 3):
        if not (missed.any(axis) & seen.any(axis)).any():
            missed, seen = [x.max(axis, keepdims=True, initial=False) for x in (missed, seen)]
    return ~missed


def masks(value: Node) -> tuple[Node | None, Node | None]:
    """Return `seen` and `used`. Only a constant keeps its gaps whatever data is set."""
    if not value.is_data:
        return (~ops.isnan(value),) * 2
    seen = ~evaluate([ops.isnan(value)])[0]
    used = _shared_mask(seen)
    return None if seen.all() else constant(seen), None if used.all() else constant(used)


def steady_from(used: Node | None) -> int | None:
    """Return the time from which the same readings are used for good, unless that is late."""
    if used is None or not used.is_data:
        return 0 if used is None else None
    by_time = np.moveaxis(evaluate([used])[0], -3, 0)
    differs = (by_time != by_time[-1]).reshape(len(by_time), -1).any(1)
    first = int(np.flatnonzero(differs).max(initial=-1)) + 1
    return first if 4 * first < 3 * len(by_time) else None


def decorrelated(
    cov: Node, used: Node | None, design: Node, values: Node
) -> tuple[Node, Node, Node]:
    """Take each reading given the noises before it. Return the variances, design and values."""
    if (coupled := is_coupled(pattern_of(cov))).any() and used is not None:
        cov = ops.where(used & ops.matrix_transpose(used), cov, constant(np.eye(len(coupled))))
    variances, columns = eliminate(cov, coupled)
    for j, column in columns.items():
        design, values = [x - column[..., None] * x[..., j, None, :] for x in (design, values)]
    return (ops.maximum(variances, 0.0) if columns else diagonal(cov))[..., None], design, values


def one_by_one(system: System, count: int) -> System:
    """Give each of the `count` readings of a time a step, between which the state rests."""
    steps, size = system.steps, sides_of(system.transition)[1]
    is_last = constant(np.arange(count) == count - 1)[:, None, None]

    def flat(x: Node) -> Node:
        whole = ops.broadcast_to(x, (*x.shape[:-4], steps, count, *x.shape[-2:]))
        return ops.reshape(whole, (*x.shape[:-4], ops.extent(steps * count), *x.shape[-2:]))

    def reading(x: Node | None) -> Node | None:
        return None if x is None else flat(x[..., None, :])

    def move(x: Node, rest: np.ndarray | float) -> Node:
        return flat(ops.where(is_last, x[..., None, :, :], constant(rest)))

    names = ("design", "noises", "values", "seen", "used")
    return system._replace(
        transition=move(system.transition, np.eye(size)),
        drift=move(system.drift, 0.0),
        shocks=move(system.shocks, 0.0),
        **{name: reading(getattr(system, name)) for name in names},  # type: ignore[arg-type]
    )
