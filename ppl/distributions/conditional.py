"""Draws of a variable of which some elements are known."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Distribution, resize
from ppl.distributions.compound.custom import CustomDist
from ppl.distributions.compound.maps import Mapped
from ppl.distributions.compound.running import RunningSum
from ppl.distributions.constraints import region_of
from ppl.distributions.continuous import ChiSquared
from ppl.distributions.leaves import distribution_of, random_variable
from ppl.distributions.multivariate import MvNormal, MvStudentT
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.distributions.timeseries.steps import Series
from ppl_core import ops, tensor
from ppl_core.graph.node import Node, constant
from ppl_core.tensor import linalg


class TiedElementsError(NotImplementedError):
    """Elements that cannot be drawn given the others of their event."""


def _tied_axes(distribution: Distribution) -> int:
    """Count the last axes along which elements depend on each other."""
    if distribution.constraint is None:
        return distribution.event_ndim
    region = region_of(distribution.constraint.transform(distribution), distribution)
    is_elementwise = region is not None and region.is_elementwise
    return max(distribution.event_ndim, int(not is_elementwise))


def is_series(distribution: Distribution) -> bool:
    """Whether each element follows from those before it, along some axis."""
    if isinstance(distribution, CustomDist | Mapped) and "source" in distribution.params:
        return is_series(distribution_of(distribution.params["source"]))
    return isinstance(distribution, Series | RunningSum)


def are_apart(distribution: Distribution, known: np.ndarray) -> bool:
    """Whether the elements that are not `known` are independent of those that are."""
    axes = tuple(range(max(known.ndim - _tied_axes(distribution), 0), known.ndim))
    return np.array_equal(known.all(axes), known.any(axes))


def completed(distribution: Distribution, values: Node, known: np.ndarray) -> Node:
    """Return `values` where they are `known`, and elsewhere draws given those.

    All lengths must be literals.
    """
    if are_apart(distribution, known):
        rest = random_variable(distribution)
    elif distribution.constraint is not None:
        raise TiedElementsError("its transform ties its elements together")
    elif isinstance(distribution, HiddenSeries):
        seen = ops.where(constant(known), ops.as_float(values), np.nan)
        rest = distribution.values_given(distribution.states_given(seen))
    elif isinstance(distribution, Series):
        rest = _continued(distribution, values, known)
    elif isinstance(distribution, MvNormal | MvStudentT):
        rest = _regressed(distribution, values, known)
    elif isinstance(distribution, CustomDist | Mapped | RunningSum):
        rest = _through_source(distribution, values, known)
    else:
        raise TiedElementsError(f"{type(distribution).__name__} ties its elements together")
    return ops.where(constant(known), values, rest)


def _continued(series: Series, values: Node, known: np.ndarray) -> Node:
    time = len(series.batch_shape)
    inner = tuple(range(time + 1, known.ndim))
    lengths = known.all(inner).sum(-1)
    rest = None
    for length in np.unique(lengths).tolist():
        cases = lengths == length
        if known[cases][:, length:].any():
            raise TiedElementsError("a series can only go on from a past that is known whole")
        member = series.after(ops.slice_axis(values, time, 0, length)) if length else series
        draws = random_variable(member)
        mask = ops.insert_axes(constant(cases), time, series.event_ndim)
        rest = draws if rest is None else ops.where(mask, draws, rest)
    assert rest is not None
    return rest


def _regressed(distribution: Distribution, values: Node, known: np.ndarray) -> Node:
    """Move a normal draw by its regression on the known elements (Matheron's rule)."""
    params = dict(distribution.params)
    mu, nu = params.pop("mu"), params.pop("nu", None)
    ((form, matrix),) = params.items()
    if form == "chol":
        matrix = matrix @ ops.matrix_transpose(matrix)
    elif form == "tau":
        matrix = linalg.inv(matrix)
    is_one_pattern = (known == known.reshape(-1, known.shape[-1])[0]).all()
    seen = constant(known.reshape(-1, known.shape[-1])[0] if is_one_pattern else known)
    identity = tensor.eye(known.shape[-1])
    precision = linalg.inv(ops.where(seen[..., None] & seen[..., None, :], matrix, identity))

    def weights(x: Node) -> Node:
        return precision @ ops.where(seen, x, 0.0)[..., None]

    noise: Any = MvNormal.dist(0.0, matrix, method="eigh", size=distribution.batch_shape)
    residual, pull = noise - (matrix @ weights(noise))[..., 0], weights(values - mu)
    if nu is not None:
        distance = sum_last(ops.where(seen, values - mu, 0.0) * pull[..., 0])
        squares = ChiSquared.dist(nu + sum_last(seen), size=distribution.batch_shape)
        residual *= ops.sqrt((nu + distance) / squares)[..., None]
    return mu + (matrix @ pull)[..., 0] + residual


def _through_source(distribution: Distribution, values: Node, known: np.ndarray) -> Node:
    """Undo what it does to its source, complete that, and do it again."""
    is_folded = isinstance(distribution, Mapped) and distribution.kind == "abs"
    if is_folded or "source" not in distribution.params:
        raise TiedElementsError("its functions do not tell how its elements depend on each other")
    source = distribution.params["source"]
    batch = known.shape[: known.ndim - distribution_of(source).event_ndim]
    inner = distribution_of(resize(source, batch))
    if isinstance(distribution, Mapped):
        step, c = distribution.step, distribution.params["c"]
        return step.forward(completed(inner, step.inverse(values, c), known), c)
    if not isinstance(distribution, RunningSum):
        return completed(inner, values, known)
    axis = distribution.axis
    if (np.diff(known.astype(int), axis=axis) > 0).any():
        raise TiedElementsError("a series can only go on from a past that is known whole")
    path = tensor.moveaxis(values, axis, 0)
    steps = tensor.moveaxis(tensor.concatenate([path[:1], path[1:] - path[:-1]]), 0, axis)
    return tensor.cumsum(completed(inner, steps, known), axis)
