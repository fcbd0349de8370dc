"""Integrating missing values out of a log density that is quadratic in them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.definition import imputation
from ppl.discrete.dependence import Whole, dependence
from ppl.distributions.leaves import Rewriter
from ppl.distributions.numerics.axes import diagonal, sum_last
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl_core import ops
from ppl_core.graph.node import Node, constant, scalar_of
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, substitute, toposort
from ppl_core.ops.linalg import SOLVE, SOLVE_LOWER
from ppl_core.tensor import linalg
from ppl_core.transforms.gradient import gradient
from ppl_core.transforms.vectorize import vectorize


def _degree(node: Node, degrees: list[float]) -> float:
    op = node.op
    if op.linear or (op in (ops.where, SOLVE, SOLVE_LOWER) and not degrees[0]):
        return max(degrees)
    if op.bilinear or (op is ops.divide and not degrees[1]):
        return sum(degrees)
    return 2 * degrees[0] if op is ops.power and scalar_of(node.inputs[1]) == 2 else np.inf


def _is_quadratic(expression: Node, x: Node) -> bool:
    nodes = toposort([Rewriter(specialise=True)(expression)], is_data)
    links, degrees = dependence(nodes, x), {x: 1.0}
    for node in nodes:
        own = links.get(node)
        if node is not x and own is not None and (isinstance(own, Whole) or own.nnz):
            degrees[node] = _degree(node, [degrees.get(y, 0) for y in node.inputs])
    return degrees.get(nodes[-1]) == 2


def integrated(logp: Callable[[Node], Node], value: Node, missing: np.ndarray) -> Node | None:
    """Integrate the `missing` elements out of each event's density, if that is normal in them."""
    batch = missing.shape[: logp(value).ndim]
    counts = missing.reshape(*batch, -1).sum(-1)
    most = int(counts.max())
    is_used = np.arange(most) < counts[..., None]
    x = variable(None, is_used.shape)
    density = logp(
        imputation.join(imputation.take(value, ~missing), imputation.take(x, is_used), missing)
    )
    if not _is_quadratic(density, x):
        return None

    # The gradient is affine, so its differences are exact. Not all families have a Hessian.
    step = 1 + ops.max(abs(value), range(value.ndim))
    directions = ops.insert_axes(constant(np.eye(most + 1, most, -1)), 1, len(batch))
    points = ops.broadcast_to(step * directions, (most + 1, *x.shape))
    (slopes,) = vectorize(gradient(ops.sum(density), [x]), {x: points}, most + 1)
    precision = ops.move_axis((slopes[0] - slopes[1:]) / step, 0, x.ndim)
    factor = linalg.cholesky(precision + constant(np.eye(most) * ~is_used[..., None]))
    (peak,) = substitute([density], {x: linalg.cho_solve((factor, True), slopes[0], b_ndim=1)})
    return peak + constant(counts * LOG_SQRT_2PI) - sum_last(ops.log(diagonal(factor)))
