"""What a family's `draw` is written in: standard random numbers, as functions of a draw's key."""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl.distributions.leaves import distribution_of, random_variable
from ppl_core import ops, tensor
from ppl_core.graph.node import INT, Node, Operand, as_node
from ppl_core.graph.variables import variable
from ppl_core.ops import random

if TYPE_CHECKING:
    from ppl.distributions.base import Distribution, Size

SMALLEST = float(np.finfo(float).tiny)
LARGEST_COUNT = 9e18
_MOST_WRITTEN_OUT = 16
"""Categories whose running totals are quicker one by one than from an array."""

KEY = variable("key", (), INT)
"""Random bits that the seed and the draw's number decide. All else follows from them."""


class Check(NamedTuple):
    """A condition that each draw must meet."""

    holds: Node
    complaint: str | Callable[..., Any]
    """A message, or a function that raises, given the `subjects` in the draws that fail."""
    subjects: tuple[Node, ...] = ()


def inside_unit_interval(x: Node) -> Node:
    """Move draws that were rounded to 0 or 1, where a density may be infinite, just inside."""
    return ops.minimum(ops.maximum(x, SMALLEST), np.nextafter(1, 0))


def _refuse_count(x: np.ndarray) -> None:
    raise ValueError(f"a count of about {x.max():.3g} does not fit in a 64-bit integer")


@functools.lru_cache(64)
def _places(size: Size) -> Node:
    return ops.reshape(ops.arange(math.prod(size)), size) * random.GOLDEN


class Noise:
    """One variable's random numbers. Each call gives new ones, of the shape `size`."""

    def __init__(self, label: str) -> None:
        self._label, self._calls = label, itertools.count()
        self.checks: list[Check] = []
        self.in_python: list[Node] = []
        """Parts of the draw that a `random` makes, each after those that it needs."""

    def offset(self) -> int:
        """Return a new place in the generator's sequence, far from all others."""
        digest = hashlib.blake2b(f"{self._label} {next(self._calls)}".encode(), digest_size=8)
        return int.from_bytes(digest.digest(), "little", signed=True)

    def _keys(self, size: Size) -> Node:
        first = ops.add(KEY, self.offset())
        return ops.add(first, _places(tuple(size))) if size else first

    def require(self, holds: Node, complaint: str | Callable[..., Any], *subjects: Node) -> None:
        self.checks.append(Check(holds, complaint, subjects))

    def written(self, distribution: Distribution) -> Node | None:
        """Return a draw as a graph, if the family writes one."""
        size: Any = distribution.batch_shape
        draw = getattr(distribution, "draw", None)
        value = draw and draw(self, size, **distribution.params)
        if value is None:
            return None
        return ops.broadcast_to(ops.cast(as_node(value), distribution.dtype), distribution.shape)

    def member(self, distribution: Distribution, size: Size) -> Node:
        """Draw from a distribution whose batch shape broadcasts to `size`."""
        distribution = distribution.replace(batch_shape=tuple(size), constraint=None)
        value = self.written(distribution)
        if value is None:
            self.in_python.append(value := random_variable(distribution))
        return value

    def component(self, component: Node, size: Size) -> Node:
        return self.member(distribution_of(component), size)

    def uniform(self, size: Size) -> Node:
        return random.uniform(self._keys(size))

    def normal(self, size: Size) -> Node:
        return random.normal(self._keys(size))

    def exponential(self, size: Size) -> Node:
        return -ops.log(self.uniform(size))

    def logistic(self, size: Size) -> Node:
        level = self.uniform(size)
        return ops.log(level / (1 - level))

    def _projected(self, square: Node, size: Size) -> Node:
        """Return one coordinate of a point in the plane, given its squared distance from 0."""
        return ops.sqrt(square) * random.sine(self._keys(size))

    def student(self, nu: Operand, size: Size) -> Node:
        """By Bailey's method. A root of its own keeps the square of a heavy tail in range."""
        half = self.exponential(size) / nu
        return ops.exp(half) * self._projected(-nu * ops.expm1(-2 * half), size)

    def cauchy(self, size: Size) -> Node:
        level = self.uniform(size)
        return self._projected((1 - level) * (1 + level), size) / level

    def gamma_parts(self, alpha: Node, size: Size) -> tuple[Node, Node]:
        """Return x and y of a gamma draw x exp(y), which a small `alpha` would round to 0."""
        is_small = alpha < 1
        x = random.gamma(self._keys(size), ops.where(is_small, alpha + 1, alpha))
        return x, ops.where(is_small, ops.log(self.uniform(size)) * (1 / alpha), 0.0)

    def gamma(self, alpha: Node, size: Size) -> Node:
        x, y = self.gamma_parts(alpha, size)
        return x * ops.exp(y)

    def log_gamma(self, alpha: Node, size: Size) -> Node:
        x, y = self.gamma_parts(alpha, size)
        return ops.log(x) + y

    def beta(self, alpha: Node, beta: Node, size: Size) -> Node:
        (x, y), (u, v) = self.gamma_parts(alpha, size), self.gamma_parts(beta, size)
        return x / (x + u * ops.exp(v - y))

    def dirichlet(self, a: Node, size: Size) -> Node:
        x, y = self.gamma_parts(a, (*size, a.static_shape[-1]))
        weights = x * ops.exp(y - y.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def von_mises(self, kappa: Node, size: Size) -> Node:
        angle = 2 * ops.arctan(random.von_mises(self._keys(size), kappa))
        return ops.where(self.uniform(size) < 0.5, angle, -angle)

    def count(self, x: Node) -> Node:
        """Round a number from 0 up down to an integer."""
        self.require(x <= LARGEST_COUNT, _refuse_count, x)
        return ops.cast(x, INT)

    def poisson(self, mean: Node, size: Size) -> Node:
        self.require(mean <= LARGEST_COUNT, _refuse_count, mean)
        return ops.cast(random.poisson(self._keys(size), mean), INT)

    def binomial(self, n: Node, p: Node, q: Node, size: Size) -> Node:
        """`q` is 1 - p, with its own digits."""
        n, chance = ops.cast(n, INT), ops.minimum(ops.minimum(p, q), 0.5)
        self.require(chance >= 0, "some draws of its probabilities are not numbers")
        rarer = ops.cast(random.binomial(self._keys(size), n, chance), INT)
        return ops.where(p < q, rarer, n - rarer)

    def category(self, weights: Node, size: Size) -> Node:
        """Draw positions along the last axis of `weights`, which need not sum to 1."""
        level, length = self.uniform(size), weights.static_shape[-1]
        if length <= _MOST_WRITTEN_OUT:
            *totals, whole = itertools.accumulate([weights[..., k] for k in range(length)])
            passed = [total <= level * whole for total in totals]
            return functools.reduce(ops.add, passed, as_node(0))
        table = tensor.cumsum(weights, axis=-1)
        target = level * table[..., -1]
        if table.ndim == 1:
            return tensor.searchsorted(table[:-1], target, "right")
        return (table[..., :-1] <= target[..., None]).sum(-1)

    def multinomial(self, n: Node, weights: Node, size: Size) -> Node:
        """Join the cells in pairs until one is left, and then split the count back down."""
        shape = (*[1] * (len(size) + 1 - weights.ndim), *weights.static_shape)
        cells, pairs = ops.move_axis(ops.reshape(weights, shape), len(size), 0), []
        while (length := cells.static_shape[0]) > 1:
            half = (length + 1) // 2
            first, second = cells[:half], ops.embed(cells[half:], 0, 0, half)
            pairs.append((first, second, length - half))
            cells = first + second
        counts = ops.broadcast_to(ops.cast(n, INT), (1, *size))
        for first, second, length in reversed(pairs):
            whole = ops.maximum(first + second, SMALLEST)
            taken = self.binomial(counts, second / whole, first / whole, counts.static_shape)
            counts = ops.concatenate([counts - taken, taken[:length]], 0)
        return ops.move_axis(counts, 0, len(size))
