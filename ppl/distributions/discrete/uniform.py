"""Equal mass on a range of whole numbers, or all of it on one number."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions.base import Discrete, Distribution, Size
from ppl.distributions.domains import Domain, Range, integer
from ppl.distributions.noise import Noise
from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node, constant

_number_of_its_dtype = Domain("a number", integer=True)


def _whole(name: str, bound: Any) -> Node:
    x = _number_of_its_dtype.checked(name, bound)
    return ops.floor(x) if x.dtype == FLOAT else x


class DiscreteUniform(Discrete):
    """Each whole number from `lower` to `upper`, both included and rounded down."""

    parameters = {"lower": integer, "upper": integer}

    @classmethod
    def dist(cls, lower: Any, upper: Any, **kwargs: Any) -> Node:
        params = {"lower": _whole("lower", lower), "upper": _whole("upper", upper)}
        return cls.create(params, **kwargs)

    def conditions(self, lower: Node, upper: Node) -> Mapping[str, Node]:
        return {"lower <= upper": lower <= upper}

    def support_given(self, lower: Node, upper: Node) -> Domain:
        return Range(lower, upper, integer=True)

    def logp(self, value: Node, lower: Node, upper: Node) -> Node:
        return -ops.log1p(upper - lower)

    def logcdf(self, value: Node, lower: Node, upper: Node) -> Node:
        return ops.log1p(value - lower) - ops.log1p(upper - lower)

    def logccdf(self, value: Node, lower: Node, upper: Node) -> Node:
        return ops.log(upper - value) - ops.log1p(upper - lower)

    def icdf(self, value: Node, lower: Node, upper: Node) -> Node:
        count = upper - lower + 1
        nearest = ops.rint(value * count)
        return lower + ops.maximum(nearest - (nearest / count >= value), 0)

    def support_point(self, lower: Node, upper: Node) -> Node:
        return lower + ops.floor_divide(upper - lower, 2)

    def random(self, rng: np.random.Generator, size: Size, lower: Any, upper: Any) -> np.ndarray:
        return rng.integers(lower.astype(INT), upper.astype(INT), size, endpoint=True)


class DiracDelta(Distribution):
    """The constant `c`, a whole number or a float, as a distribution."""

    parameters = {"c": _number_of_its_dtype}
    has_point_mass = True

    @classmethod
    def dist(cls, c: Any, **kwargs: Any) -> Node:
        c = _number_of_its_dtype.checked("c", c)
        dtype = FLOAT if c.dtype == FLOAT else INT
        return cls.create({"c": ops.cast(c, dtype)}, attributes={"dtype": dtype}, **kwargs)

    def support_given(self, c: Node) -> Domain:
        return Range(c, c)

    def default_transform(self) -> None:
        return None

    def is_point_mass(self, value: Node, c: Node) -> Node:
        return ops.equal(value, c)

    def logp(self, value: Node, c: Node) -> Node:
        return constant(0.0)

    def logcdf(self, value: Node, c: Node) -> Node:
        return constant(0.0)

    def icdf(self, value: Node, c: Node) -> Node:
        return c

    def support_point(self, c: Node) -> Node:
        return c

    def draw(self, noise: Noise, size: Size, c: Node) -> Node:
        return c
