"""Covariances of functions that repeat."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from ppl.distributions.domains import positive
from ppl.gp.cov.base import Covariance, filled
from ppl.gp.cov.stationary import Stationary, per_column, square
from ppl_core import ops, tensor
from ppl_core.graph.node import Node
from ppl_core.ops import special
from ppl_core.tensor.convert import to_array

_EXTRA_ORDERS = 100


def _squared_chords(X: Node, Xs: Node | None, period: Node, ls: Node, width: int) -> Node:
    """Return the squared distances between rows when each column is wound round a circle."""
    Xs = X if Xs is None else Xs
    periods, scales = [ops.broadcast_to(x, (width,)) for x in (period, ls)]
    sines = [ops.sin((X[:, k, None] - Xs[:, k]) * (math.pi / periods[k])) for k in range(width)]
    return reduce(ops.add, [s * s * (1 / scales[k] ** 2) for k, s in enumerate(sines)])


def _scaled_bessel_i(count: int, x: Node) -> Node:
    """Return exp(-x) I_j(x) for j below `count`.

    The ratios I_j / I_(j-1) are found going down in j, which damps the error of the first guess.
    """
    top = count + _EXTRA_ORDERS
    first = x / (top - 0.5 + ops.sqrt(top * top - 0.25 + x * x))
    loop = ops.Loop(reverse=True)
    lower = x / (2 * (loop.step() + 1) + x * loop.carry(0, first))
    (ratios,) = loop.run(top - 1, [first], [lower])
    logs = tensor.cumsum(ops.log(ratios[: count - 1]))
    return special.i0e(x) * ops.exp(tensor.concatenate([[0.0], logs]))


class Periodic(Stationary):
    """exp(-sin(pi * (x - x') / period)**2 / (2 * ls**2))."""

    def __init__(
        self,
        input_dim: int,
        period: Any,
        ls: Any = None,
        ls_inv: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, ls, ls_inv, active_dims)
        self.period = per_column("period", period, self.n_dims)

    def full(self, X: Any, Xs: Any = None) -> Node:
        chords = _squared_chords(*self._slice(X, Xs), self.period, self.ls, self.n_dims)
        return self.full_from_distance(chords, squared=True)

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        return ops.exp(-0.5 * square(dist, squared))

    def power_spectral_density_approx(self, J: Any) -> Node:
        """Return the coefficients of the harmonics `J` in the covariance's cosine series."""
        orders = to_array(J, "J").astype(int)
        bessel = _scaled_bessel_i(int(orders.max()) + 1, 0.25 / (self.ls * self.ls))
        return (1 + (orders > 0)) * bessel[orders]


class WrappedPeriodic(Covariance):
    """A stationary covariance on inputs that are wound round a circle of length `period`."""

    def __init__(self, cov_func: Stationary, period: Any) -> None:
        if not isinstance(cov_func, Stationary):
            raise TypeError("`cov_func` must be a stationary covariance, without a scale")
        super().__init__(cov_func.input_dim, cov_func.active_dims)
        self.cov_func, self.period = cov_func, per_column("period", period, self.n_dims)

    def full(self, X: Any, Xs: Any = None) -> Node:
        chords = _squared_chords(*self._slice(X, Xs), self.period, self.cov_func.ls, self.n_dims)
        return self.cov_func.full_from_distance(chords, squared=True)

    def diag(self, X: Any) -> Node:
        return filled(1.0, X)


class Circular(Covariance):
    """Wendland's function of the distance along a circle; `tau`, from 4 up, shortens its reach."""

    def __init__(self, input_dim: int, period: Any, tau: Any = 4, active_dims: Any = None) -> None:
        super().__init__(input_dim, active_dims)
        if self.n_dims != 1:
            raise ValueError("Circular takes one active column")
        self.period, self.tau = positive.checked("period", period), positive.checked("tau", tau)

    def full(self, X: Any, Xs: Any = None) -> Node:
        X, Xs = self._slice(X, X if Xs is None else Xs)
        arc = abs(2 * (((X - Xs.T) / self.period + 0.5) % 1) - 1)
        return (1 + self.tau * arc) * ops.maximum(1 - arc, 0.0) ** self.tau

    def diag(self, X: Any) -> Node:
        return filled(1.0, X)
