"""Derivatives of the solution of equations, by the implicit function theorem."""

from __future__ import annotations

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute
from ppl_core.ops.linalg import solve
from ppl_core.ops.loop import HISTORY
from ppl_core.transforms.steps import Cut, Pull
from ppl_core.transforms.vectorize import vectorize


def slopes(residual: Node, x: Node, pull: Pull) -> Node:
    """Differentiate each element of `residual` in its own element of x."""
    return pull([(residual, ops.broadcast_to(1.0, residual.shape))], [x])[0]


def jacobians(residual: Node, x: Node, pull: Pull) -> Node:
    """Differentiate along the last axis of both, which becomes two; the others are a batch."""
    count, seed = x.shape[-1], variable(None, x.shape[-1:])
    rows = pull([(residual, ops.broadcast_to(seed, residual.shape))], [x])
    return ops.move_axis(vectorize(rows, {seed: _identity(x)}, count)[0], 0, x.ndim - 1)


def solve_vectors(matrices: Node, vectors: Node) -> Node:
    return ops.drop_axes(solve(matrices, ops.insert_axes(vectors, vectors.ndim)), [vectors.ndim])


def _identity(x: Node) -> Node:
    numbers = ops.arange(x.shape[-1])
    return ops.as_float(ops.equal(ops.insert_axes(numbers, 1), numbers))


def through_equations(
    node: Node, cotangent: Node, live: set[Node], pull: Pull
) -> list[tuple[Node, Node]]:
    """The result is in terms of the solution itself, so derivatives of any order are right."""
    cut, cotangent = Cut(node, live), ops.take_at(cotangent, 0)
    (residual,), (x,), seed = cut.body, cut.states, variable(None, cotangent.shape)
    if node.attr.is_system:
        # A case that has failed may be one that nothing uses.
        is_solved = ops.insert_axes(ops.isfinite(x), x.ndim)
        matrices = ops.where(is_solved, jacobians(residual, x, pull), _identity(x))
        adjoint = -solve_vectors(ops.matrix_transpose(matrices), seed)
    else:
        adjoint = ops.mul0(seed, -1.0 / slopes(residual, x, pull))
    weights = variable(None, cotangent.shape)
    pulled = substitute(pull([(residual, weights)], list(cut.invariants)), {weights: adjoint})
    solution = ops.take_at(HISTORY(node, attr=0), 0)
    given = cut.invariants | {x: solution, seed: cotangent}
    return list(zip(cut.invariants.values(), substitute(pulled, given), strict=True))
