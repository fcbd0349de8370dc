"""The density of the elements that were seen, in vectors and series with missing ones."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ppl.definition import imputation
from ppl.definition.entries import Observed
from ppl.definition.weights import weighted
from ppl.distributions import density
from ppl.distributions.base import Distribution
from ppl.distributions.compound import CustomDist, Mixture
from ppl.distributions.compound.components import component_logp
from ppl.distributions.compound.maps import Mapped
from ppl.distributions.compound.running import RunningSum
from ppl.distributions.leaves import distribution_of, random_variable
from ppl.distributions.multivariate import (
    Dirichlet,
    MvNormal,
    MvStudentT,
    StickBreakingWeights,
    ZeroSumNormal,
)
from ppl.distributions.multivariate.counts import Counts
from ppl.distributions.numerics.axes import logsumexp_last, sum_last
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.distributions.shapes import now
from ppl.distributions.timeseries import AR, GARCH11, EulerMaruyama, RandomWalk
from ppl.distributions.timeseries.scanned import Scanned
from ppl.prediction.gaussian_integral import integrated
from ppl_core import ops, tensor
from ppl_core.graph.node import Node, constant
from ppl_core.ops import special


class NoMarginalError(NotImplementedError):
    """Missing values that no formula integrates out."""


def _refusal(distribution: Distribution) -> NoMarginalError:
    return NoMarginalError(
        f"no formula gives the density of what was seen of this {type(distribution).__name__} "
        "without its missing values: name the other variables to score, or write it with a "
        "family of single numbers, given the values before each"
    )


def _only(mask: np.ndarray, x: Node) -> Node:
    return ops.where(constant(mask), x, 0.0)


def _of_component(component: Node, value: Node, missing: np.ndarray) -> Node:
    distribution = distribution_of(component)
    shape = np.broadcast_shapes(missing.shape, now(distribution.shape))  # type: ignore[arg-type]
    return _marginal(distribution, ops.broadcast_to(value, shape), np.broadcast_to(missing, shape))


@functools.singledispatch
def _marginal(distribution: Distribution, value: Node, missing: np.ndarray) -> Node:
    """Each event has elements that are seen and others that are `missing`, where `value` is 0."""
    logp = functools.partial(component_logp, random_variable(distribution))
    result = None if distribution.is_discrete else integrated(logp, value, missing)
    if result is None:
        raise _refusal(distribution)
    return result


_if_normal = _marginal.dispatch(Distribution)


@_marginal.register
def _own(distribution: Counts | MvNormal | MvStudentT, value: Node, missing: np.ndarray) -> Node:
    return distribution.marginal_logp(value, missing)


@_marginal.register
def _dirichlet(distribution: Dirichlet, value: Node, missing: np.ndarray) -> Node:
    a = distribution.params["a"]
    joined = sum_last(_only(missing, a))
    seen = sum_last(_only(~missing, ops.xlogy(a - 1, value) - special.gammaln(a)))
    rest = ops.xlogy(joined - 1, 1 - sum_last(value)) - special.gammaln(joined)
    return seen + rest + special.gammaln(sum_last(a))


@_marginal.register
def _sticks(distribution: StickBreakingWeights, value: Node, missing: np.ndarray) -> Node:
    """The logs of the lengths that are left form a Poisson process, with a rate of `alpha`."""
    alpha, places = distribution.params["alpha"], np.arange(missing.shape[-1])
    first, count = missing.argmax(-1)[..., None], missing.sum(-1, keepdims=True)
    if not np.array_equal(missing, (first <= places) & (places < first + count)):
        raise _refusal(distribution)
    filled = value + _only(places == first, (1 - sum_last(value))[..., None])
    left = tensor.logcumsumexp(ops.log(filled)[..., ::-1], axis=-1)[..., ::-1]
    end = np.where(missing[..., -1:], first, places[-1])
    is_known = (places < end) & ~(missing & (places > first))
    hidden = np.where(missing[..., -1], 0, count[..., 0] - 1)
    drop = sum_last(_only(places == first, left) - _only(places == first + count, left))
    return (
        constant(end[..., 0]) * ops.log(alpha)
        + (alpha - 1) * sum_last(_only(places == end, left))
        - sum_last(_only(is_known, left))
        + ops.xlogy(constant(hidden), drop)
        - special.gammaln(constant(hidden + 1.0))
    )


@_marginal.register
def _zero_sum(distribution: ZeroSumNormal, value: Node, missing: np.ndarray) -> Node:
    sigma, absent, length = distribution.params["sigma"], missing.sum(-1), missing.shape[-1]
    squares = sum_last(value * value) + sum_last(value) ** 2 / constant(absent)
    scales = constant(length - absent) * (ops.log(sigma) + LOG_SQRT_2PI)
    return -0.5 * (squares / sigma**2 + constant(np.log(absent / length))) - scales


@_marginal.register
def _mixture(distribution: Mixture, value: Node, missing: np.ndarray) -> Node:
    if distribution.has_point_mass and not distribution.is_discrete:
        raise _refusal(distribution)
    w, *components = distribution.params.values()
    if components[1:]:
        terms = ops.broadcast_together(*[_of_component(x, value, missing) for x in components])
        stacked = ops.stack(terms, terms[0].ndim)
    else:
        axis = missing.ndim - distribution.event_ndim
        each = ops.insert_axes(value, axis), np.expand_dims(missing, axis)
        stacked = _of_component(components[0], *each)
    # Outside a component's support its formula may give NaN.
    return logsumexp_last(ops.log(w) + ops.where(stacked > -np.inf, stacked, -np.inf))


@_marginal.register
def _mapped(distribution: Mapped, value: Node, missing: np.ndarray) -> Node:
    step, source, c = distribution.step, *distribution.params.values()
    inner = ops.cast(_only(~missing, step.inverse(value, c)), value.dtype)
    slopes = sum_last(_only(~missing, step.log_slope(value, c)), distribution.event_ndim)
    return _of_component(source, inner, missing) + slopes


@_marginal.register
def _custom(distribution: CustomDist, value: Node, missing: np.ndarray) -> Node:
    source = distribution.params.get("source")
    if source is None or "logp" in distribution.functions or distribution.parameters["source"].ndim:
        return _if_normal(distribution, value, missing)
    return _of_component(source, value, missing)


@_marginal.register
def _series(
    distribution: AR | EulerMaruyama | GARCH11 | RandomWalk | RunningSum | Scanned,
    value: Node,
    missing: np.ndarray,
) -> Node:
    """A series that only lacks its end is a shorter one."""
    axis, ndim = missing.ndim - distribution.event_ndim, distribution.event_ndim
    by_time = missing.reshape(*missing.shape[: axis + 1], -1)
    lengths = (~by_time.all(-1)).sum(-1)
    is_cut = (by_time == (np.arange(by_time.shape[-2]) >= lengths[..., None])[..., None]).all()
    if not is_cut or lengths.min() < getattr(distribution, "order", 1):
        return _if_normal(distribution, value, missing)
    if isinstance(distribution, RunningSum):
        source = distribution.params["source"]
        if distribution.axis != -ndim or distribution_of(source).event_ndim == ndim:
            return _if_normal(distribution, value, missing)
        steps = tensor.diff(value, axis=axis, prepend=0 * ops.slice_axis(value, axis, 0, 1))
        each = sum_last(component_logp(source, steps), distribution.parameters["source"].ndim - 1)
        return sum_last(_only(np.asarray(~by_time.all(-1)), each))
    result: Any = 0.0
    for length in np.unique(lengths).tolist():
        shorter = distribution.replace(event_shape=(length, *distribution.event_shape[1:]))
        own = component_logp(random_variable(shorter), ops.slice_axis(value, axis, 0, length))
        result = ops.where(constant(lengths == length), own, result)
    return result


def marginal_scores(entry: Observed) -> Node:
    """Score each event of which something was seen. If there are others, the result is flat."""
    missing: np.ndarray = imputation.find(entry)  # type: ignore[assignment]
    whole, value = entry.distribution, imputation.zero_filled(entry, missing)

    def marginal(distribution: Distribution, value: Node, missing: np.ndarray) -> Node:
        is_valid = density.validity(random_variable(distribution))
        return ops.where(is_valid, _marginal(distribution, value, missing), -np.inf)

    is_scored = imputation.events_seen(entry)
    is_partial = is_scored & missing.reshape(*is_scored.shape, -1).any(-1)
    if is_partial.all():
        return weighted(entry, marginal(whole, value, missing))
    partial, complete = [
        (imputation.cases(whole, mask), imputation.take(value, mask))
        for mask in (is_partial, is_scored & ~is_partial)
    ]
    scores = imputation.join(
        density.logp(random_variable(complete[0]), complete[1]),
        marginal(*partial, missing[is_partial]),
        is_partial if is_scored.all() else is_partial[is_scored],
    )
    if is_scored.all() or (weights := imputation.weights_under(entry, is_scored)) is None:
        return weighted(entry, scores)
    return ops.mul0(weights, scores)
