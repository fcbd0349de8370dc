"""Covariances that may be singular: their domain, and their factors."""

from __future__ import annotations

import numpy as np

from ppl.distributions.domains import Domain, all_of, all_within
from ppl.distributions.numerics.axes import diagonal
from ppl.distributions.statespace.matrices import pattern_of
from ppl_core import ops
from ppl_core.graph.node import Node, constant

_ROUNDING = 1e-14
"""A variance that shrinks to this share of itself, given the others, is zero."""
_TOLERANCE = 1e-9


def is_coupled(pattern: np.ndarray) -> np.ndarray:
    """Tell which rows may have an entry off the diagonal."""
    others = (pattern != 0) & ~np.eye(len(pattern), dtype=bool)
    return others.any(0) | others.any(1)


def block(cov: Node, rows: np.ndarray) -> Node:
    index = constant(np.flatnonzero(rows))
    return cov if rows.all() else ops.gather(cov, [index[:, None], index], cov.ndim - 2)


def eliminate(cov: Node, coupled: np.ndarray) -> tuple[Node, dict[int, Node]]:
    """Factor as L D L'. Return D's diagonal, and the `coupled` columns of L without its own."""
    columns, rest = {}, cov
    for j in np.flatnonzero(coupled)[:-1].tolist():
        pivot = rest[..., j, j, None]
        is_positive = pivot > _ROUNDING * cov[..., j, j, None]
        below = ops.where(is_positive & (np.arange(len(coupled)) > j), rest[..., j], 0.0)
        columns[j] = below / ops.where(is_positive, pivot, 1.0)
        rest = rest - columns[j][..., None] * below[..., None, :]
    return diagonal(rest), columns


def deviations(variances: Node) -> Node:
    """Take roots, with no infinite slope where a variance is zero."""
    is_positive = variances > 0
    return ops.where(is_positive, ops.sqrt(ops.where(is_positive, variances, 1.0)), 0.0)


def root(cov: Node, rows: np.ndarray, pattern: np.ndarray) -> Node:
    """Return an A for which A A' is the block of `rows`, with a column for each of those."""
    own = pattern[np.ix_(rows, rows)]
    variances, columns = eliminate(block(cov, rows), is_coupled(own))
    lower = constant(identity := np.eye(len(own)))
    for j, column in columns.items():
        lower += column[..., None] * identity[j]
    if columns:
        variances = ops.where(variances > _ROUNDING * diagonal(block(cov, rows)), variances, 0.0)
    factor = lower * deviations(variances)[..., None, :]
    if rows.all():
        return factor
    places = constant((np.cumsum(rows) - 1).clip(0))
    return ops.where(constant(rows[:, None]), ops.gather(factor, [places], factor.ndim - 2), 0.0)


def _is_semidefinite(cov: Node) -> Node:
    conditions = [all_within(diagonal(cov) >= 0, 1)]
    if (coupled := is_coupled(pattern_of(cov))).any():
        cov, identity = block(cov, coupled), np.eye(coupled.sum())
        sizes = deviations(diagonal(cov))
        bounds = sizes[..., None] * sizes[..., None, :]
        skew = ops.absolute(cov - ops.matrix_transpose(cov))
        is_bounded = ops.absolute(cov) <= (1 + _TOLERANCE) * bounds
        conditions.append(all_within(is_bounded & (skew <= _TOLERANCE * bounds), 2))
        pivots, _ = eliminate(cov + _TOLERANCE * bounds * identity, coupled[coupled])
        conditions.append(all_within(pivots >= 0, 1))
    return all_of(conditions)


_WORDS = "symmetric and positive semidefinite"
semidefinite = Domain(_WORDS, _is_semidefinite, ndim=2)
semidefinite_by_time = Domain(_WORDS, lambda x: all_within(_is_semidefinite(x), 1), ndim=3)
