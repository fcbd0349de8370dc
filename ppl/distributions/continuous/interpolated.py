"""A density given as a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Size
from ppl.distributions.domains import Range, nonnegative, real
from ppl.distributions.noise import Noise
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node, constant
from ppl_core.tensor import as_tensor


def _column(name: str, points: Any, domain: Range) -> np.ndarray:
    x = domain.checked(name, as_tensor(points))
    if not x.is_data or x.ndim != 1:
        raise ValueError(f"`{name}` must be a vector of constants")
    return evaluate([x])[0]


def _at(table: np.ndarray, index: Node) -> Node:
    return ops.gather(constant(table), [index])


def _segment(starts: np.ndarray, x: Node) -> Node:
    """Find the last of the increasing `starts` that is at most x, or the first, by bisection."""
    index = constant(0)
    for bit in reversed(range((len(starts) - 1).bit_length())):
        candidate = ops.minimum(index + (1 << bit), len(starts) - 1)
        index = ops.where(_at(starts, candidate) <= x, candidate, index)
    return index


def _areas(knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The area to the left of each knot."""
    return np.append(0, np.cumsum(0.5 * np.diff(knots) * (heights[1:] + heights[:-1])))


def _height(knots: np.ndarray, heights: np.ndarray, index: Node, x: Node) -> Node:
    left, right = _at(knots, index), _at(knots, index + 1)
    weighted = _at(heights, index) * (right - x) + _at(heights, index + 1) * (x - left)
    return weighted / (right - left)


def _log_area_below(knots: np.ndarray, heights: np.ndarray, x: Node) -> Node:
    index = _segment(knots[:-1], x)
    mean_height = 0.5 * (_at(heights, index) + _height(knots, heights, index, x))
    return ops.log(_at(_areas(knots, heights), index) + mean_height * (x - _at(knots, index)))


class Interpolated(Continuous):
    """The density that joins `pdf_points` at `x_points` by straight lines, scaled to area 1."""

    knots: np.ndarray
    heights: np.ndarray

    @classmethod
    def dist(cls, x_points: Any, pdf_points: Any, **kwargs: Any) -> Node:
        knots = _column("x_points", x_points, real)
        heights = _column("pdf_points", pdf_points, nonnegative)
        if len(knots) != len(heights):
            raise ValueError(f"there are {len(knots)} `x_points` but {len(heights)} `pdf_points`")
        if len(knots) < 2 or (np.diff(knots) <= 0).any():
            raise ValueError("`x_points` must be two or more increasing numbers")
        area = _areas(knots, heights)[-1]
        if area == 0:
            raise ValueError("`pdf_points` must not all be 0")
        table = {"knots": knots, "heights": heights / area, "support": Range(knots[0], knots[-1])}
        return cls.create({}, attributes=table, **kwargs)

    def logp(self, value: Node) -> Node:
        return ops.log(_height(self.knots, self.heights, _segment(self.knots[:-1], value), value))

    def logcdf(self, value: Node) -> Node:
        return _log_area_below(self.knots, self.heights, value)

    def logccdf(self, value: Node) -> Node:
        return _log_area_below(-self.knots[::-1], self.heights[::-1], -value)

    def icdf(self, value: Node) -> Node:
        areas = _areas(self.knots, self.heights)
        index = _segment(areas[:-1], value)
        area, height = value - _at(areas, index), _at(self.heights, index)
        slope = _at(np.diff(self.heights) / np.diff(self.knots), index)
        mean_height = 0.5 * (height + ops.sqrt(ops.maximum(height * height + 2 * slope * area, 0)))
        step = ops.where(mean_height > 0, area / mean_height, 0.0)
        return ops.minimum(_at(self.knots, index) + step, self.knots[-1])

    def support_point(self) -> Node:
        mean = _areas(self.knots, self.knots * self.heights)[-1]
        has_mass = self.knots[0] < mean < self.knots[-1] and np.interp(
            mean, self.knots, self.heights
        )
        if has_mass:
            return constant(mean)
        heaviest = np.argmax(np.diff(_areas(self.knots, self.heights)))
        return constant(self.knots[heaviest : heaviest + 2].mean())

    def draw(self, noise: Noise, size: Size) -> Node:
        return self.icdf(noise.uniform(size))
