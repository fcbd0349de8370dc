"""Conditional autoregressions on a graph of areas."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import Domain, Range, all_within, positive, real_vector
from ppl.distributions.leaves import known_value
from ppl.distributions.multivariate.neighbours import Neighbours, factorise
from ppl.distributions.multivariate.normal import mean_vector
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl_core import ops
from ppl_core.graph.node import Node, constant


class Unchanged(Domain):
    def __init__(self, matrix: np.ndarray) -> None:
        super().__init__("the matrix that the variable was defined with", ndim=2)
        self.matrix = matrix

    def contains(self, x: Node) -> Node:
        return all_within(ops.equal(x, constant(self.matrix)), 2)


class _Areal(Continuous):
    support = real_vector
    areas: Neighbours

    @staticmethod
    def _read(W: Any) -> Neighbours:
        if isinstance(W, Node) and known_value(W) is None:
            raise TypeError("`W` must be data: it cannot depend on a random variable")
        return Neighbours(W)

    @classmethod
    def _create(cls, params: dict[str, Any], W: Any, areas: Neighbours, **kwargs: Any) -> Node:
        domains = dict(cls.parameters)
        if isinstance(W, Node) and W.varies:  # The graph is read once, so `set_data` must keep it.
            domains["W"] = Unchanged(np.asarray(known_value(W)))
            params = params | {"W": W}
        attributes = {"areas": areas, "parameters": domains}
        return cls.create(params, event_shape=(areas.count,), attributes=attributes, **kwargs)

    def _roughness(self, x: Node) -> Node:
        """Sum the weighted squared differences between neighbours."""
        ends = [constant(end) for end in (self.areas.first, self.areas.second)]
        gaps = ops.gather(x, ends[:1], x.ndim - 1) - ops.gather(x, ends[1:], x.ndim - 1)
        is_weighted = (self.areas.weights != 1).any()
        return sum_last(
            constant(self.areas.weights) * (gaps * gaps) if is_weighted else gaps * gaps
        )


class CAR(_Areal):
    """Normal vectors with the precision `tau * (D - alpha * W)`, where D holds W's row sums.

    `W` is a symmetric matrix of neighbours, dense or from `scipy.sparse`. As in PyMC, the density
    leaves out the terms that depend on `W` alone.
    """

    parameters = {"mu": real_vector, "alpha": Range(-1, 1, closed="neither"), "tau": positive}

    @classmethod
    def dist(cls, mu: Any, W: Any, alpha: Any, tau: Any, **kwargs: Any) -> Node:
        areas = cls._read(W)
        if not areas.degrees.all():
            raise ValueError(
                f"each area needs a neighbour, but row {areas.degrees.argmin()} of `W` has none"
            )
        params = {"mu": mean_vector(mu, areas.count), "alpha": alpha, "tau": tau}
        return cls._create(params, W, areas, **kwargs)

    def logp(self, value: Node, mu: Node, alpha: Node, tau: Node, **_: Node) -> Node:
        x = value - mu
        nodes, weights = map(constant, self.areas.spectrum)
        log_determinant = sum_last(weights * ops.log1p(-(alpha[..., None] * nodes)))
        spread = sum_last(constant(self.areas.degrees) * (x * x))
        quadratic = (1 - alpha) * spread + alpha * self._roughness(x)
        return 0.5 * (self.areas.count * ops.log(tau) + log_determinant - tau * quadratic)

    def support_point(self, mu: Node, alpha: Node, tau: Node, **_: Node) -> Node:
        return mu

    def random(
        self, rng: np.random.Generator, size: Size, mu: Any, alpha: Any, tau: Any, **_: Any
    ) -> np.ndarray:
        draws, alphas = np.empty((*size, self.areas.count)), np.broadcast_to(alpha, size)
        for value in np.unique(alphas):
            cases = alphas == value
            shocks = self.areas.shocks(rng, value, cases.sum())
            draws[cases] = factorise(self.areas.precision(value)).solve(shocks).T
        return mu + draws / np.sqrt(tau)[..., None]


class ICAR(_Areal):
    """The intrinsic CAR: differences between neighbours have the scale `sigma`.

    The mean over all areas is normal around 0, with the standard deviation `zero_sum_stdev`.
    """

    parameters = {"sigma": positive, "zero_sum_stdev": positive}

    @classmethod
    def dist(cls, W: Any, sigma: Any = 1, zero_sum_stdev: Any = 0.001, **kwargs: Any) -> Node:
        areas = cls._read(W)
        params = {"sigma": sigma, "zero_sum_stdev": zero_sum_stdev}
        return cls._create(params, W, areas, **kwargs)

    def logp(self, value: Node, sigma: Node, zero_sum_stdev: Node, **_: Node) -> Node:
        scale = zero_sum_stdev * self.areas.count
        z = sum_last(value) / scale
        density = -0.5 * (self._roughness(value) / (sigma * sigma) + z * z)
        density = density - ops.log(scale) - LOG_SQRT_2PI
        if known_value(sigma) is not None:
            return density
        # PyMC leaves this term out. That is harmless only while sigma is fixed.
        return density - (self.areas.count - self.areas.islands) * ops.log(sigma)

    def support_point(self, sigma: Node, zero_sum_stdev: Node, **_: Node) -> Node:
        return constant(0.0)

    def random(
        self, rng: np.random.Generator, size: Size, sigma: Any, zero_sum_stdev: Any, **_: Any
    ) -> np.ndarray:
        areas, count = self.areas, math.prod(size)
        if areas.islands > 1:
            raise ValueError(
                f"ICAR has no draws when `W` falls into {areas.islands} separate parts"
            )
        draws = np.zeros((areas.count, count))  # the first area is held at 0, until the centring
        shocks = areas.shocks(rng, 1.0, count)
        draws[1:] = factorise(areas.precision(1.0).tocsr()[1:, 1:]).solve(shocks[1:])
        centred = (draws - draws.mean(axis=0)).T.reshape(*size, areas.count)
        return sigma[..., None] * centred + (zero_sum_stdev * rng.standard_normal(size))[..., None]
