"""The row vector with a sum of 1 that a stochastic matrix keeps."""

from __future__ import annotations

import math

import numpy as np

from ppl_core.graph.node import FLOAT, Node
from ppl_core.ops import elementwise as ew
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.linalg import batch_all, solve, square_order
from ppl_core.ops.reduction import sum
from ppl_core.ops.shape import arange


def _stationary(_: None, matrix: np.ndarray) -> np.ndarray:
    table, weights = matrix.copy(), np.ones(matrix.shape[:-1])
    for last in reversed(range(1, matrix.shape[-1])):
        exits = table[..., last, None, :last]
        table[..., :last, last] /= exits.sum(-1)
        table[..., :last, :last] += table[..., :last, last, None] * exits
    for j in range(1, matrix.shape[-1]):
        weights[..., j] = (weights[..., :j] * table[..., :j, j]).sum(-1)
    return weights / weights.sum(-1, keepdims=True)


def _gradient(node: Node, g: Node) -> list[Node]:
    """Differentiate `node @ generator == 0`, whose diagonal follows from the rest."""
    (matrix,), states = node.inputs, arange(node.shape[-1])
    is_diagonal = ew.equal(states, states[:, None])
    leaving = sum(ew.where(is_diagonal, 0.0, matrix), [node.ndim])
    generator = ew.where(is_diagonal, -leaving[..., None], matrix)
    # Any multiple gives the same result. This one does not drown the generator's digits.
    border = sum(leaving, [node.ndim - 1])[..., None, None] * node[..., None, :]
    values = solve(border - generator, g[..., None])[..., 0]
    slopes = node[..., None] * (values[..., None, :] - values[..., None])
    return [ew.where(is_diagonal, 0.0, slopes)]


def _site(node: Node) -> CallSite:
    *batch, order = node.static_shape
    count = math.prod(batch)
    return CallSite(
        "ppl_stationary",
        "ppl_stationary.h",
        sizes=(count, order),
        scratch=order**2,
        cost=count * (4 * order**3 + 100),
    )


STATIONARY = Call(
    "stationary",
    lambda _, matrix: ((*matrix.shape[:-2], square_order(matrix)), FLOAT),
    _stationary,
    _gradient,
    batch_all,
    site=_site,
    case_ndim=1,
)
"""By the method of Grassmann, Taksar and Heyman, which reads no diagonal and never subtracts, so
that the smallest element keeps its digits. A reducible matrix gives a 0 or a NaN."""
