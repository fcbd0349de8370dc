"""Rules that move work off the rows. They change rounding, so only densities get them."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, as_node, scalar_of
from ppl_core.graph.walk import toposort
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.linalg import CHOLESKY, PACK_LOWER, UNPACK_LOWER
from ppl_core.ops.reduction import MATMUL, SUM
from ppl_core.ops.shape import BROADCAST
from ppl_core.rewrite.algebra import both_orders
from ppl_core.rewrite.engine import Rules
from ppl_core.staging.bounds import always_holds
from ppl_core.staging.magnitudes import MODERATE, Magnitudes
from ppl_core.staging.peek import Peek

MAX_CHOICES = 32
MIN_FLATTENED = 64
MIN_PACKED_ORDER = 24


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
            if node.loops and rest.static_size < node.static_size:
                return None
            if magnitudes.fit(rest, b) or (scale.is_data and magnitudes(scale) <= MODERATE):
                return scale * (rest * b)
    return None


def _scale_one_side(magnitudes: Magnitudes, node: Node) -> Node | None:
    """In a recurrence, no sum takes a scalar off an outer product, so it goes on one factor."""
    if not (node.loops and (split := _scale_of(node))):
        return None
    scale, product = split
    if product.op is not ops.multiply:
        return None
    a, b = product.inputs
    is_outer = max(a.static_size, b.static_size) < product.static_size
    return (scale * a) * b if is_outer and magnitudes.fit(scale, a) else None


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
    # Where only data is gathered, the kernel has no gather yet, and gains one.
    if source.static_size * (4 if all(x.is_data for x in arrays) else 1) >= first.static_size:
        return None
    for x in arrays:
        is_alike = x.op is GATHER and x.attr == first.attr and list(x.inputs[1:]) == indices
        if not is_alike or x.inputs[0].shape != source.shape:
            return None
    per_group = node.with_inputs([x.inputs[0] if x.shape else x for x in node.inputs])
    return ops.gather(per_group, indices, first.attr)


def _gather_before_broadcasting(node: Node) -> Node | None:
    x, index, *others = node.inputs
    if others or node.is_data or index.op is not BROADCAST:
        return None
    index = index.inputs[0]
    return ops.gather(x, [ops.insert_axes(index, 0, node.inputs[1].ndim - index.ndim)], node.attr)


def _one_index(node: Node) -> Node | None:
    """Several indices that are data make one, which other passes know what to do with."""
    x, *indices = node.inputs
    if node.is_data or len(indices) < 2 or not all(index.is_data for index in indices):
        return None
    start, end = node.attr, node.attr + len(indices)
    flat, shape = indices[0], x.static_shape
    for index, length in zip(indices[1:], shape[start + 1 : end], strict=True):
        flat = flat * length + index
    if flat.static_size < max(MIN_FLATTENED, math.prod(shape[start:end]) // 2) or flat.ndim > 1:
        return None
    joined = ops.reshape(x, [*shape[:start], math.prod(shape[start:end]), *shape[end:]])
    return ops.gather(joined, [flat], start)


def _lower_triangle_alone(node: Node) -> Node | None:
    """A factorisation reads half of a covariance, so compute no more of it."""
    (matrix,) = node.inputs
    order = matrix.static_shape[-1]
    if node.is_data or node.loops or matrix.ndim != 2 or order < MIN_PACKED_ORDER:
        return None

    def is_leaf(x: Node) -> bool:
        is_entrywise = isinstance(x.op, ops.Elementwise) or x.op is BROADCAST
        return x.is_data or x.static_size == 1 or not is_entrywise

    def packed(x: Node) -> Node:
        if x.static_size == 1:
            return ops.rearrange(x, [])
        return ops.cast(
            PACK_LOWER(ops.broadcast_to(ops.as_float(x), matrix.shape), attr=order), x.dtype
        )

    nodes = toposort([matrix], is_leaf)
    leaves = [x for x in nodes if is_leaf(x)]
    if is_leaf(matrix) or not all(x.is_data or x.static_size == 1 for x in leaves):
        return None
    new = {x: packed(x) for x in leaves}
    for x in nodes:
        if x not in new:
            new[x] = (
                new[x.inputs[0]] if x.op is BROADCAST else x.with_inputs([new[y] for y in x.inputs])
            )
    entries = ops.broadcast_to(new[matrix], [order * (order + 1) // 2])
    return CHOLESKY(UNPACK_LOWER(entries, attr=order))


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

    def power_of_data(node: Node) -> Node | None:
        """Its logarithm is known, so only an exponential is left for each row."""
        base, exponent = node.inputs
        if not (_is_per_row(node) and base.is_data and exponent.static_size < node.static_size):
            return None
        if not peek.all(ops.less_equal(0, base) & ops.less(base, np.inf)):
            return None
        is_zero = ops.equal(base, 0.0)
        positive = ops.exp(exponent * ops.log(ops.where(is_zero, 1.0, base)))
        return ops.where(is_zero, ops.power(0.0, ops.stop_gradient(exponent)), positive)

    def never_negative(node: Node) -> Node | None:
        """Spares the branch for negative arguments, as in `betaln`."""
        is_test = not node.is_data and scalar_of(node.inputs[0]) == 0
        return as_node(True) if is_test and always_holds(node, peek) else None

    return [
        (ops.less_equal, never_negative),
        (ops.Elementwise, _before_gathering),
        (ops.multiply, partial(_square_of_root, magnitudes)),
        (ops.multiply, partial(_scalars_outermost, magnitudes)),
        (ops.multiply, partial(_scale_one_side, magnitudes)),
        (ops.divide, partial(_divide, magnitudes)),
        (SUM, _factor_out_of_sum),
        (CHOLESKY, _lower_triangle_alone),
        (MATMUL, _inner_product),
        (GATHER, _gather_before_broadcasting),
        (GATHER, choice_per_row),
        (GATHER, _one_index),
        (ops.power, power_of_data),
    ]
