"""Densities made of straight lines, and the improper flat ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import Domain, Range, nonnegative, real
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.tails import LOG_2
from ppl_core import ops
from ppl_core.graph.node import Node, constant


class Flat(Continuous):
    """An improper prior with log density 0 everywhere. It has no draws."""

    @classmethod
    def dist(cls, **kwargs: Any) -> Node:
        return cls.create({}, **kwargs)

    def logp(self, value: Node) -> Node:
        return constant(0.0)

    def logcdf(self, value: Node) -> Node:
        return constant(-LOG_2)

    def support_point(self) -> Node:
        return constant(0.0)


class HalfFlat(Flat):
    """An improper prior with log density 0 from 0 up. It has no draws."""

    support = nonnegative

    def logcdf(self, value: Node) -> Node:
        return constant(-np.inf)

    def support_point(self) -> Node:
        return constant(1.0)


class Uniform(Continuous):
    """Constant density from `lower` to `upper`."""

    parameters = {"lower": real, "upper": real}

    @classmethod
    def dist(cls, lower: Any = 0.0, upper: Any = 1.0, **kwargs: Any) -> Node:
        return cls.create({"lower": lower, "upper": upper}, **kwargs)

    def conditions(self, lower: Node, upper: Node) -> Mapping[str, Node]:
        return {"lower < upper": lower < upper}

    def support_given(self, lower: Node, upper: Node) -> Domain:
        return Range(lower, upper)

    def logp(self, value: Node, lower: Node, upper: Node) -> Node:
        return -ops.log(upper - lower)

    def logcdf(self, value: Node, lower: Node, upper: Node) -> Node:
        return ops.log((value - lower) / (upper - lower))

    def logccdf(self, value: Node, lower: Node, upper: Node) -> Node:
        return ops.log((upper - value) / (upper - lower))

    def icdf(self, value: Node, lower: Node, upper: Node) -> Node:
        return lower + (upper - lower) * value

    def support_point(self, lower: Node, upper: Node) -> Node:
        return 0.5 * (lower + upper)

    def draw(self, noise: Noise, size: Size, lower: Node, upper: Node) -> Node:
        return self.icdf(noise.uniform(size), lower, upper)


class Triangular(Continuous):
    """A density that rises in a line from `lower` to its mode `c`, and falls to `upper`."""

    parameters = {"lower": real, "upper": real, "c": real}

    @classmethod
    def dist(cls, lower: Any = 0.0, upper: Any = 1.0, c: Any = 0.5, **kwargs: Any) -> Node:
        return cls.create({"lower": lower, "c": c, "upper": upper}, **kwargs)

    def conditions(self, lower: Node, c: Node, upper: Node) -> Mapping[str, Node]:
        return {"lower < upper": lower < upper, "lower <= c <= upper": (lower <= c) & (c <= upper)}

    def support_given(self, lower: Node, c: Node, upper: Node) -> Domain:
        return Range(lower, upper)

    def logp(self, value: Node, lower: Node, c: Node, upper: Node) -> Node:
        rising = (value < c) | (c >= upper)
        height = ops.where(rising, (value - lower) / (c - lower), (upper - value) / (upper - c))
        return ops.log(height) - ops.log(0.5 * (upper - lower))

    def logcdf(self, value: Node, lower: Node, c: Node, upper: Node) -> Node:
        rising = (value < c) | (c >= upper)
        rise = 2 * ops.log(value - lower) - ops.log(c - lower)
        fall = (value - c) * (1 + (upper - value) / (upper - c))
        return ops.where(rising, rise, ops.log(c - lower + fall)) - ops.log(upper - lower)

    def logccdf(self, value: Node, lower: Node, c: Node, upper: Node) -> Node:
        return self.logcdf(-value, -upper, -c, -lower)

    def icdf(self, value: Node, lower: Node, c: Node, upper: Node) -> Node:
        width = upper - lower
        return ops.where(
            value * width < c - lower,
            lower + ops.sqrt(value * width * (c - lower)),
            upper - ops.sqrt((1 - value) * width * (upper - c)),
        )

    def support_point(self, lower: Node, c: Node, upper: Node) -> Node:
        return (lower + c + upper) / 3

    def draw(self, noise: Noise, size: Size, lower: Node, c: Node, upper: Node) -> Node:
        return self.icdf(noise.uniform(size), lower, c, upper)
