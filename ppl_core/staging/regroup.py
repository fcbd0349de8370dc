"""Rules that move work off the rows. They change rounding, so only densities get them."""

from __future__ import annotations

from functools import partial

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, as_node, scalar_of
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.reduction import MATMUL, SUM
from ppl_core.rewrite.algebra import both_orders
from ppl_core.rewrite.engine import Rules
from ppl_core.staging.bounds import always_holds
from ppl_core.staging.magnitudes import MODERATE, Magnitudes
from ppl_core.staging.peek import Peek

MAX_CHOICES = 32


def _is_per_row(node: Node) -> bool:
    return node.dtype == FLOAT and not node.is_data and node.static_size > 1


def _scale_of(x: Node) -> tuple[Node, Node] | None:
    """Split x into a scalar factor and the rest."""
    for scale, rest in both_orders(x) if x.op is ops.multiply and not x.is_data else ():
        if scale.static_size == 1 < rest.static_size:
            return scale, rest
    return None


def _scalars_outermost(magnitudes: Magnitudes, node: Node) -> Node | None:
    if not _is_per_row(node):
        return None
    for a, b in both_orders(node):
        if split := _scale_of(a):
            scale, rest = split
            if b.static_size == 1:
                return (scale * b) * rest if magnitudes.fit(scale, b) else None
            if magnitudes.fit(rest, b) or (scale.is_data and magnitudes(scale) <= MODERATE):
                return scale * (rest * b)
    return None


def _divide(magnitudes: Magnitudes, node: Node) -> Node | None:
    a, b = node.inputs
    if not _is_per_row(node):
        return None
    if not (b.static_size < node.static_size or b.is_data or b.op is GATHER):
        return None
    if a.static_size == 1 and a.is_data and b.static_size == node.static_size:
        return None
    # The slope of 1 / b is 1 / b², and an unknown b may be as large as what it divides.
    fits = magnitudes.fit(1.0 / b) if b.is_data else magnitudes.fit(b, b) and magnitudes.fit(a, a)
    return a * (1.0 / b) if fits else None


def _square_of_root(magnitudes: Magnitudes, node: Node) -> Node | None:
    """(a / sqrt(v))² needs no root; a negative v still gives NaN."""
    z, other = node.inputs
    if z is other and z.op is ops.divide and z.inputs[1].op is ops.sqrt:
        a, variance = z.inputs[0], z.inputs[1].inputs[0]
        if magnitudes.fit(a, a) and magnitudes.fit(variance, variance):
            return (a * a) * ops.where(ops.less(variance, 0.0), np.nan, 1.0 / variance)
    return None


def _factor_out_of_sum(node: Node) -> Node | None:
    x, axes = node.inputs[0], node.attr
    if x.op is ops.negative:
        return -ops.sum(x.inputs[0], axes)
    for factor, rest in both_orders(x) if x.op is ops.multiply and not x.is_data else ():
        factor = ops.insert_axes(factor, 0, x.ndim - factor.ndim)
        if all(factor.shape[axis] == 1 for axis in axes):
            rest = ops.insert_axes(rest, 0, x.ndim - rest.ndim)
            return ops.drop_axes(factor, axes) * ops.sum(rest, axes)
    return None


def _inner_product(node: Node) -> Node | None:
    """Spell r @ r as a sum of squares."""
    a, b = node.inputs
    if node.shape != (1, 1) or node.is_data:
        return None
    return ops.sum(ops.drop_axes(a, [0]) * ops.drop_axes(b, [1]))


def _before_gathering(node: Node) -> Node | None:
    """f(a[i], b[i]) is f(a, b)[i], which is less work if there are more rows than groups."""
    arrays = [x for x in node.inputs if x.shape]
    if node.is_data or not arrays or arrays[0].op is not GATHER or node.op is ops.wrap_index:
        return None
    first = arrays[0]
    source, *indices = first.inputs
    if source.static_size >= first.static_size:
        return None
    for x in arrays:
        is_alike = x.op is GATHER and x.attr == first.attr and list(x.inputs[1:]) == indices
        if not is_alike or x.inputs[0].shape != source.shape:
            return None
    per_group = node.with_inputs([x.inputs[0] if x.shape else x for x in node.inputs])
    return ops.gather(per_group, indices, first.attr)


def rules(peek: Peek, magnitudes: Magnitudes) -> Rules:
    def choice_per_row(node: Node) -> Node | None:
        """x[arange(n), y] as a masked sum, which stays in the loop that computes x."""
        x, *indices = node.inputs
        if node.is_data or x.ndim != 2 or len(indices) != 2 or node.shape != x.shape[:1]:
            return None
        rows, choice = indices
        count, choices = x.static_shape
        if choices > MAX_CHOICES or not (rows.is_data and choice.is_data) or x.dtype != FLOAT:
            return None
        if not np.array_equal(peek(rows), np.arange(count)):
            return None
        chosen = ops.equal(ops.insert_axes(choice, choice.ndim), ops.arange(choices))
        return ops.sum(ops.where(chosen, x, 0.0), [1])

    def never_negative(node: Node) -> Node | None:
        """Spares the branch for negative arguments, as in `betaln`."""
        is_test = not node.is_data and scalar_of(node.inputs[0]) == 0
        return as_node(True) if is_test and always_holds(node, peek) else None

    return [
        (ops.less_equal, never_negative),
        (ops.Elementwise, _before_gathering),
        (ops.multiply, partial(_square_of_root, magnitudes)),
        (ops.multiply, partial(_scalars_outermost, magnitudes)),
        (ops.divide, partial(_divide, magnitudes)),
        (SUM, _factor_out_of_sum),
        (MATMUL, _inner_product),
        (GATHER, choice_per_row),
    ]
