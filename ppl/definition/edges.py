"""Observations on an edge of the support, where a density is 0 or infinite.

Near such an edge a density goes as a power of the distance. It is positive and finite on the edge
only if that power is exactly 0, which an unknown never is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.definition.entries import Observed
from ppl.definition.weights import or_dropped
from ppl.distributions import continuous, multivariate
from ppl.distributions.base import Distribution
from ppl.distributions.compound import Censored, Mixture, Truncated
from ppl.distributions.domains import TRUE, all_of, first_failure
from ppl.distributions.leaves import distribution_of, is_known
from ppl_core import ops
from ppl_core.graph.evaluate import ask
from ppl_core.graph.node import Node, Operand, as_node, constant

Edges = Sequence[tuple[Operand, Operand]]
"""Each edge, with the condition under which the density there is usable."""

_NEVER = constant(False)
_ZERO, _ONE = (0, _NEVER), (1, _NEVER)
_PROPORTION = (
    "If such values really occur, give them mass, with a `Mixture` that has a `DiracDelta` there. "
    "If they are rounded, use `Censored`, with bounds at the limits of what was measured"
)
_AMOUNT = (
    "If zeros really occur, give them mass, as `HurdleGamma`, `HurdleLogNormal` and `Tweedie` do. "
    "If they are too small to measure, record them as that limit, and use `Censored(lower=limit)`"
)
_SHARES = (
    "If the weights come from counts, model those with `DirichletMultinomial`. Otherwise join "
    "rare parts, or replace a 0 by the least share that could be measured"
)
_END = "Move the end of the distribution beyond the data"


def _is_one(x: Node) -> Node:
    return ops.equal(x, 1)


def _stick(member: Distribution, alpha: Node) -> Edges:
    (length,) = member.event_shape
    return [(0, (ops.arange(length) < length - 1) | _is_one(alpha)[..., None])]


def _table(member: Any) -> Edges:
    return [(member.knots[k], member.heights[k] > 0) for k in (0, -1)]


def _triangle(_: Distribution, lower: Node, upper: Node, c: Node) -> Edges:
    return [(end, ops.equal(c, end)) for end in (lower, upper)]


_FAMILIES: dict[type, tuple[Callable[..., Edges], str]] = {
    continuous.Beta: (
        lambda _, alpha, beta: [(0, _is_one(alpha)), (1, _is_one(beta))],
        _PROPORTION,
    ),
    continuous.Kumaraswamy: (lambda _, a, b: [(0, _is_one(a)), (1, _is_one(b))], _PROPORTION),
    continuous.LogitNormal: (lambda _, **__: [_ZERO, _ONE], _PROPORTION),
    **dict.fromkeys(
        (continuous.Gamma, continuous.ChiSquared, continuous.Weibull),
        (lambda _, alpha, beta: [(0, _is_one(alpha))], _AMOUNT),
    ),
    continuous.LogLogistic: (lambda _, alpha, beta: [(0, _is_one(beta))], _AMOUNT),
    **dict.fromkeys(
        (continuous.LogNormal, continuous.InverseGamma, continuous.Rice, continuous.PolyaGamma),
        (lambda _, **__: [_ZERO], _AMOUNT),
    ),
    continuous.Wald: (lambda _, alpha, **__: [(alpha, _NEVER)], _AMOUNT),
    continuous.Triangular: (_triangle, _END),
    continuous.Interpolated: (_table, _END),
    multivariate.Dirichlet: (lambda _, a: [(0, _is_one(a))], _SHARES),
    multivariate.StickBreakingWeights: (_stick, _SHARES),
}
"""By the class itself, since a subclass may have another density."""


def _known(condition: Operand) -> Node:
    return as_node(condition) if is_known(as_node(condition)) else _NEVER


def _outside(member: Distribution, values: Node) -> Node:
    outside = _known(~member.support_given(**member.params).contains(values))
    return ops.insert_axes(outside, outside.ndim, member.event_ndim)


def _in_mixture(member: Mixture, values: Node) -> tuple[Node, Distribution] | None:
    """A value is usable if any component can take it."""
    parts, axis = member.components, values.ndim - member.event_ndim
    values = values if parts[1:] else ops.insert_axes(values, axis)
    faults = [_on_bad_edge(x, values) for x in parts]
    if not (found := [x for x in faults if x]):
        return None
    bad = functools.reduce(ops.bit_or, [x for x, _ in found])
    for part, fault in zip(parts, faults, strict=True):
        bad &= _outside(part, values) | (fault[0] if fault else _NEVER)
    return bad if parts[1:] else bad.all(axis), found[0][1]


def _on_bad_edge(member: Distribution, values: Node) -> tuple[Node, Distribution] | None:
    """Say which numbers are certain to have no usable density, and under which part of `member`."""
    if isinstance(member, Mixture):
        return _in_mixture(member, values)
    if isinstance(member, Censored | Truncated):
        fault = _on_bad_edge(distribution_of(member.params["dist"]), values)
        if fault and member.has_point_mass:
            return fault[0] & _known(~member.is_point_mass(values, **member.params)), fault[1]
        return fault
    if type(member) not in _FAMILIES:
        return None
    edges = _FAMILIES[type(member)][0](member, **member.params)
    bad = [_known(ops.equal(values, edge)) & ~_known(is_usable) for edge, is_usable in edges]
    return functools.reduce(ops.bit_or, bad), member


def check_edges(entry: Observed, may_be_placeholders: bool) -> None:
    """Raise if an observation, or an exact value among intervals, has no usable density."""
    member, values, is_exact = entry.distribution, entry.observations, TRUE
    if entry.bounds is not None:
        member, (values, upper) = distribution_of(member.params["dist"]), entry.bounds.ends()
        is_exact = ops.equal(values, upper)
    if fault := _on_bad_edge(member, values):
        bad, part = fault
        holds = or_dropped(entry, ~all_of([bad, is_exact]))
        ask(functools.partial(_refuse, type(part), may_be_placeholders), holds, values)


def _refuse(family: type, may_be_placeholders: bool, holds: np.ndarray, values: np.ndarray) -> None:
    """Values that are all the same may only give a shape to predictions, until there is a fit."""
    if holds.all() or (may_be_placeholders and values.size > 1 and values.min() == values.max()):
        return
    count = np.count_nonzero(~holds)
    raise ValueError(
        f"the observation {first_failure(holds, values)} is on the edge of the support, where the "
        f"density of {family.__name__} is 0 or infinite"
        f"{f' ({count:,} are, in all)' if count > 1 else ''}. {_FAMILIES[family][1]}"
    )
