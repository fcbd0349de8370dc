"""A family's formulas, with the checks on parameters and values around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Distribution
from ppl.distributions.domains import TRUE, Component, Range, all_of, all_within
from ppl.distributions.leaves import distribution_of
from ppl.distributions.shapes import now
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import FLOAT, INT, Node, ShapeError
from ppl_core.tensor import as_tensor


def requirements(distribution: Distribution) -> Iterator[tuple[str, Node]]:
    """Go through what the parameters must meet, in words and for each case."""
    for requirement, condition in distribution.conditions(**distribution.params).items():
        yield f"it needs {requirement}", condition
    for name, x in distribution.params.items():
        domain = distribution.parameters[name]
        if isinstance(domain, Component):
            for text, inner in requirements(distribution_of(x)):
                yield text, all_within(inner, min(domain.ndim, inner.ndim))
        else:
            yield f"`{name}` must be {domain.description}", domain.contains(x)


def validity(rv: Node) -> Node:
    """Return whether the parameters are valid, for each case that they broadcast to."""
    return all_of([condition for _, condition in requirements(distribution_of(rv))])


def _formula(distribution: Distribution, name: str) -> Callable[..., Node]:
    formula = getattr(distribution, name, None)
    if formula is None:
        raise NotImplementedError(f"{type(distribution).__name__} has no `{name}`")
    return formula


def _event_value(distribution: Distribution, value: Any) -> Node:
    x = as_tensor(value)
    if x.ndim < distribution.event_ndim:
        raise ShapeError(
            f"a value of {type(distribution).__name__} needs {distribution.event_ndim} axes, "
            f"but this one has {x.ndim}"
        )
    own, given = now(distribution.event_shape), now(x.shape[x.ndim - distribution.event_ndim :])
    if any(a != b and None not in (a, b) for a, b in zip(own, given, strict=True)):
        raise ShapeError(
            f"a value of this {type(distribution).__name__} has shape {own}, not {given}"
        )
    return ops.as_float(x) if distribution.dtype == FLOAT or x.dtype == FLOAT else ops.cast(x, INT)


def _guarded(distribution: Distribution, x: Node, ok: Node, result: Any, otherwise: float) -> Node:
    """Give a result the shape of value and parameters, with the checks outermost."""
    result = ops.as_float(as_tensor(result))
    cases = x.shape[: x.ndim - distribution.event_ndim]
    shape = broadcast_shapes([cases, distribution.implied_shape(), result.shape])
    result = ops.broadcast_to(result, shape)
    return result if ok is TRUE else ops.where(ok, result, otherwise)


def logp(rv: Node, value: Any, *, in_support: bool = False) -> Node:
    """Return the log density of `rv` at `value`: -inf outside the support or the domains.

    `in_support` promises that the value is in the support, which spares the check.
    """
    distribution = distribution_of(rv)
    x, params = _event_value(distribution, value), distribution.params
    inside = TRUE if in_support else distribution.support_given(**params).contains(x)
    dtype = FLOAT if distribution.marginalizes_missing else distribution.dtype
    result = _formula(distribution, "logp")(ops.cast(x, dtype), **params)
    return _guarded(distribution, x, all_of([validity(rv), inside]), result, -np.inf)


def _tail(rv: Node, value: Any, formula: Callable[..., Node], below: float, above: float) -> Node:
    """Evaluate a log tail probability, which is `below` and `above` beyond the support."""
    distribution = distribution_of(rv)
    x = _event_value(distribution, value)
    support = distribution.support_given(**distribution.params)
    lower, upper = (support.lower, support.upper) if isinstance(support, Range) else (None, None)
    whole = ops.floor(x) if distribution.is_discrete and x.dtype == FLOAT else x
    result = formula(ops.cast(whole, distribution.dtype), **distribution.params)
    if upper is not None or x.dtype == FLOAT:
        result = ops.where(ops.less_equal(np.inf if upper is None else upper, x), above, result)
    if lower is not None:
        # At the bound itself a formula's gradient is often NaN, and only a point mass counts.
        is_below = ops.less_equal if isinstance(distribution, Continuous) else ops.less
        result = ops.where(is_below(x, lower), below, result)
    if x.dtype == FLOAT:
        result = ops.where(ops.equal(x, -np.inf), below, result)
    return _guarded(distribution, x, validity(rv), result, -np.inf)


def logcdf(rv: Node, value: Any) -> Node:
    """Return the log of P(rv <= value)."""
    return _tail(rv, value, _formula(distribution_of(rv), "logcdf"), -np.inf, 0.0)


def logccdf(rv: Node, value: Any) -> Node:
    """Return the log of P(rv > value)."""
    distribution = distribution_of(rv)

    def complement(x: Node, **params: Node) -> Node:
        return ops.log1mexp(_formula(distribution, "logcdf")(x, **params))

    return _tail(rv, value, getattr(distribution, "logccdf", None) or complement, 0.0, -np.inf)


def icdf(rv: Node, value: Any) -> Node:
    """Return the quantile of `rv` at the probability `value`, as a float; NaN if invalid."""
    distribution = distribution_of(rv)
    q = ops.as_float(as_tensor(value))
    ok = all_of([validity(rv), ops.less_equal(0, q), ops.less_equal(q, 1)])
    result = _formula(distribution, "icdf")(q, **distribution.params)
    return _guarded(distribution, q, ok, result, np.nan)


def support_point(rv: Node) -> Node:
    """Return a point of high density, with the shape and dtype of `rv`."""
    distribution = distribution_of(rv)
    point = as_tensor(_formula(distribution, "support_point")(**distribution.params))
    return ops.broadcast_to(ops.cast(point, distribution.dtype), distribution.shape)
