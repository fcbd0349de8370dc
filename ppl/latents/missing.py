"""Missing values as a formula in noise, for the families that have one."""

from __future__ import annotations

import numpy as np

from ppl import distributions
from ppl.distributions import continuous, multivariate
from ppl.distributions.base import Continuous, Distribution
from ppl.latents.noise import Noise
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import toposort
from ppl_core.ops.loop import LOOP


def _has_closed_quantiles(distribution: Distribution) -> bool:
    """A search for a quantile would cost more than the sampler spends on the unknown."""
    icdf = getattr(distribution, "icdf", None)
    if icdf is None or not isinstance(distribution, Continuous):
        return False
    params = {name: variable(None, x.shape, x.dtype) for name, x in distribution.params.items()}
    return all(x.op is not LOOP for x in toposort([icdf(variable(None), **params)]))


def _normal_vectors(
    distribution: Distribution, shape: tuple[int, ...], noise: Noise
) -> Node | None:
    """The rows that are seen must have the same matrix, since only their density checks it."""
    params = distribution.params
    if type(distribution) is not multivariate.MvNormal or "tau" in params:
        return None
    (name,) = params.keys() - {"mu"}
    if params[name].ndim > 2:
        return None
    is_lower = constant(np.tri(shape[-1], dtype=bool))
    factor = ops.where(is_lower, multivariate.matrices.factor_of(name, params[name]), 0.0)
    return params["mu"] + ops.matmul(noise.normal(shape), ops.matrix_transpose(factor))


def exact_draw(distribution: Distribution, shape: tuple[int, ...], noise: Noise) -> Node | None:
    """Return a draw in terms of the parameters, or None without having taken any noise."""
    family, params = type(distribution), distribution.params
    # A user's family may inherit a quantile function that its density has left behind.
    if not family.__module__.startswith(f"{distributions.__name__}."):
        return None
    if family is continuous.Normal:
        return params["mu"] + params["sigma"] * noise.normal(shape)
    if family is continuous.StudentT:
        return params["mu"] + params["sigma"] * noise.student(params["nu"], shape)
    if distribution.event_ndim:
        return _normal_vectors(distribution, shape, noise)
    if _has_closed_quantiles(distribution):
        return distribution.icdf(noise.uniform(shape), **params)  # type: ignore[attr-defined]
    return None
