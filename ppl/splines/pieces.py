"""SciPy's B-splines as a table of polynomials, for `ppl_core.ops.piecewise`.

A piece starts at each knot, and one more lies before the first. Offsets are shares of the distance
between the bounds, so the table has no units.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppl.splines.data_ops import DataOp
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, Shape
from ppl_core.ops.ordering import search_sorted

ENDS = ("free", "natural", "cyclic")
EXTRAPOLATIONS = ("linear", "constant")


class Kind(NamedTuple):
    degree: int
    ends: str
    extrapolate: str = "linear"

    def count(self, inner: int) -> int:
        """Return how many functions there are for so many inner knots."""
        return inner + {"free": self.degree + 1, "natural": 2, "cyclic": 1}[self.ends]


def _b_splines(kind: Kind, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return SciPy's knot vector, and each function's weights on the B-splines over it."""
    from scipy.interpolate import BSpline

    degree, spans = kind.degree, len(knots) - 1
    if kind.ends == "cyclic":
        turns, places = np.divmod(np.arange(-degree, spans + degree + 1), spans)
        return knots[places] + turns, np.eye(spans)[places[: spans + degree]]
    vector, weights = np.pad(knots, degree, "edge"), np.eye(spans + degree)
    if kind.ends == "natural":
        # The second B-spline from each end is shared between its neighbours. So the functions stay
        # positive, sum to 1, and only the outermost is not 0 at a bound.
        curvature, shared = BSpline(vector, weights, degree)([0.0, 1.0], nu=2), [1, -2]
        weights[shared] = -np.linalg.solve(curvature[:, shared], curvature)
        weights = np.delete(weights, shared, axis=1)
    return vector, weights


def shares_of(knots: np.ndarray) -> np.ndarray:
    return (knots - knots[0]) / (knots[-1] - knots[0])


def _table(kind: Kind, knots: np.ndarray) -> np.ndarray:
    from scipy.interpolate import BSpline

    knots = shares_of(knots)
    functions = BSpline(*_b_splines(kind, knots), kind.degree)
    starts = np.r_[0.0, knots]
    table = np.zeros((_powers(kind), len(starts), functions.c.shape[1]))
    for power in range(kind.degree + 1):
        table[power] = functions(starts, nu=power) / math.factorial(power)
    table[2 if kind.extrapolate == "linear" else 1 :, [0, -1]] = 0
    return table


def _powers(kind: Kind) -> int:
    """Steps have a slope of 0 too, through which a NaN in `x` shows."""
    return max(kind.degree, 1) + 1


def _infer(kind: Kind, knots: Node) -> tuple[Shape, str]:
    (count,) = knots.static_shape
    return (_powers(kind), count + 1, kind.count(count - 2)), FLOAT


TABLE = DataOp("spline_table", _infer, _table)


def locate(x: Node, knots: Node, kind: Kind) -> tuple[Node, Node]:
    """Return the piece that each value is in, and its offset there."""
    first = ops.take_at(knots, 0)
    width = ops.take_at(knots, knots.static_size - 1) - first
    if kind.ends == "cyclic":
        x = first + (x - first) % width
    piece = search_sorted(knots, x, right=True)
    starts = ops.concatenate([ops.slice_axis(knots, 0, 0, 1), knots])
    return piece, (x - ops.gather(starts, [piece])) / width
