"""Covariances that depend on the distance between points, in units of length scales."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from ppl.distributions.domains import positive
from ppl.distributions.multivariate.matrices import one_of
from ppl.distributions.numerics.axes import literal, require_length
from ppl.gp.cov.base import Covariance, filled
from ppl_core import ops
from ppl_core.graph.extents import current
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor

_MOST_COLUMNS_ONE_BY_ONE = 8


def squared_distances(X: Node, Xs: Node, scales: Node) -> Node:
    """Return the squared distances between rows, with each column divided by its scale."""
    width = literal(X.shape[1], "X.shape[1]")
    if width > _MOST_COLUMNS_ONE_BY_ONE:
        centre = X.mean(axis=0)  # Far from the origin, the expanded square would cancel.
        a, b = (X - centre) / scales, (Xs - centre) / scales
        return ops.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * (a @ b.T), 0.0)
    # The squared differences depend on the data alone, so they are computed only once.
    squares = [(X[:, k, None] - Xs[:, k]) ** 2 for k in range(width)]
    weights = 1 / (scales * scales)
    if not scales.ndim:
        return reduce(ops.add, squares) * weights
    return reduce(ops.add, [square * weights[k] for k, square in enumerate(squares)])


def _root(squared: Node) -> Node:
    """The square root, kept from 0, where its slope is infinite."""
    return ops.sqrt(squared + 1e-12)


def per_column(name: str, value: Any, count: int) -> Node:
    """Check a positive parameter that is one number, or one for each active column."""
    x = positive.checked(name, value)
    if x.ndim and all(current(n) == 1 for n in x.shape):
        return ops.drop_axes(x, range(x.ndim))
    if x.ndim:
        x = x.ravel()
        require_length(f"`{name}`", x.shape[0], count, "the number of active columns is")
    return x


class Stationary(Covariance):
    """A function of the distance, with the length scales `ls` or their inverses `ls_inv`.

    A subclass writes `full_from_distance`.
    """

    def __init__(
        self, input_dim: int, ls: Any = None, ls_inv: Any = None, active_dims: Any = None
    ) -> None:
        super().__init__(input_dim, active_dims)
        form, given = one_of(ls=ls, ls_inv=ls_inv)
        scales = per_column(form, given, self.n_dims)
        self.ls = scales if form == "ls" else 1 / scales

    def square_dist(self, X: Any, Xs: Any = None) -> Node:
        return squared_distances(as_tensor(X), as_tensor(X if Xs is None else Xs), self.ls)

    def euclidean_dist(self, X: Any, Xs: Any = None) -> Node:
        return _root(self.square_dist(X, Xs))

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        raise NotImplementedError(f"{type(self).__name__} does not define `full_from_distance`")

    def full(self, X: Any, Xs: Any = None) -> Node:
        return self.full_from_distance(self.square_dist(*self._slice(X, Xs)), squared=True)

    def diag(self, X: Any) -> Node:
        return filled(1.0, X)

    def _scaled_frequencies(self, omega: Any) -> tuple[Node, Node]:
        """Return each row's squared norm in units of the length scales, and their product."""
        scales = ops.broadcast_to(self.ls, (self.n_dims,))
        return as_tensor(omega) ** 2 @ (scales * scales), scales.prod()


def distance(dist: Any, squared: bool) -> Node:
    return _root(as_tensor(dist)) if squared else as_tensor(dist)


def square(dist: Any, squared: bool) -> Node:
    return as_tensor(dist) if squared else as_tensor(dist) ** 2


class ExpQuad(Stationary):
    """exp(-r**2 / 2): the squared exponential."""

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        return ops.exp(-0.5 * square(dist, squared))

    def power_spectral_density(self, omega: Any) -> Node:
        norms, volume = self._scaled_frequencies(omega)
        return (2 * math.pi) ** (self.n_dims / 2) * volume * ops.exp(-0.5 * norms)


class RatQuad(Stationary):
    """(1 + r**2 / (2 alpha)) ** -alpha: the rational quadratic."""

    def __init__(
        self,
        input_dim: int,
        alpha: Any,
        ls: Any = None,
        ls_inv: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, ls, ls_inv, active_dims)
        self.alpha = positive.checked("alpha", alpha)

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        return ops.exp(-self.alpha * ops.log1p(square(dist, squared) * (0.5 / self.alpha)))


class _Matern(Stationary):
    nu: float

    def _scaled(self, dist: Any, squared: bool) -> Node:
        return math.sqrt(2 * self.nu) * distance(dist, squared)

    def power_spectral_density(self, omega: Any) -> Node:
        norms, volume = self._scaled_frequencies(omega)
        nu, half = self.nu, self.n_dims / 2
        factor = (4 * math.pi) ** half * (2 * nu) ** nu * math.gamma(nu + half) / math.gamma(nu)
        return factor * volume * (2 * nu + norms) ** -(nu + half)


class Matern12(_Matern):
    """exp(-r): the Matérn covariance whose functions are continuous but rough."""

    nu = 0.5

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        return ops.exp(-distance(dist, squared))


class Matern32(_Matern):
    """The Matérn covariance whose functions have one derivative."""

    nu = 1.5

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        s = self._scaled(dist, squared)
        return (1 + s) * ops.exp(-s)


class Matern52(_Matern):
    """The Matérn covariance whose functions have two derivatives."""

    nu = 2.5

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        s = self._scaled(dist, squared)
        return (1 + s + s * s * (1 / 3)) * ops.exp(-s)


class Exponential(Stationary):
    """exp(-r / 2)."""

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        return ops.exp(-0.5 * distance(dist, squared))


class Cosine(Stationary):
    """cos(2 pi r)."""

    def full_from_distance(self, dist: Any, squared: bool = False) -> Node:
        return ops.cos(2 * math.pi * distance(dist, squared))
