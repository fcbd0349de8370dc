"""Rules about shapes: merging views, removing empty tensors, and broadcasting last."""

from __future__ import annotations

import functools

from ppl_core import ops
from ppl_core.graph.extents import has_literal_shape
from ppl_core.graph.node import Node, Op, scalar_of
from ppl_core.ops.axes import LABEL, REARRANGE
from ppl_core.ops.fourier import CONVOLVE
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.loop import FINAL, HISTORY, LOOP, Equations
from ppl_core.ops.markers import MAY_FAIL, MINIBATCH
from ppl_core.ops.piecewise import PIECEWISE
from ppl_core.ops.reduction import MAX, MIN, SUM, SUM_TO, Reduction, reduce
from ppl_core.ops.shape import BROADCAST, CONCATENATE, EMBED, RESHAPE, SLICE
from ppl_core.ops.trimmed import TRIM
from ppl_core.rewrite.engine import Rules


def _empty(node: Node) -> Node | None:
    """An empty tensor becomes data, so every loop in a kernel runs at least once."""
    if 0 in node.shape and node.op is not LOOP and not node.is_data and has_literal_shape(node):
        return ops.zeros(node.shape, node.dtype)
    return None


def without_steps(node: Node) -> Node | None:
    loop = node.inputs[0]
    initial = loop.inputs[1 + node.attr]
    return ops.insert_axes(initial, 0, int(node.op is HISTORY)) if loop.shape == (0,) else None


def _unbroadcast(x: Node) -> Node:
    return x.inputs[0] if x.op is BROADCAST else x


def _at_full_rank(broadcast: Node) -> Node:
    x = broadcast.inputs[0]
    return ops.insert_axes(x, 0, broadcast.ndim - x.ndim)


def _elementwise_first(node: Node) -> Node | None:
    if any(x.op is BROADCAST and 0 not in x.shape for x in node.inputs) and 0 not in node.shape:
        return node.with_inputs([_unbroadcast(x) for x in node.inputs])
    return None


def _broadcast(node: Node) -> Node | None:
    x = node.inputs[0]
    if x.op is BROADCAST or x.shape == node.shape:
        return _unbroadcast(x)
    if x.ndim and all(n == 1 for n in x.shape):
        return ops.rearrange(x, [])
    if has_literal_shape(node) and has_literal_shape(x) and x.static_size == node.static_size > 0:
        return _at_full_rank(node)
    return None


def _rearrange(node: Node) -> Node | None:
    x = node.inputs[0]
    if x.op is REARRANGE:
        return ops.rearrange(x.inputs[0], [a if a is None else x.attr[a] for a in node.attr])
    if x.op is BROADCAST:
        return ops.rearrange(_at_full_rank(x), node.attr)
    order = [None if a is None or x.shape[a] == 1 else a for a in node.attr]
    if x.shape == node.shape and all(a in (None, axis) for axis, a in enumerate(order)):
        return x
    return ops.rearrange(x, order)


def _reshape(node: Node) -> Node | None:
    x = node.inputs[0]
    if x.op is RESHAPE:
        return ops.reshape(x.inputs[0], node.shape)
    if x.op is BROADCAST and not x.inputs[0].shape:
        return x.inputs[0]
    axes = [axis for axis, n in enumerate(x.shape) if n != 1]
    if [x.shape[axis] for axis in axes] != [n for n in node.shape if n != 1]:
        return None
    kept = iter(axes)
    return ops.rearrange(x, [None if n == 1 else next(kept) for n in node.shape])


def _is_whole(window: Node) -> bool:
    axis, step = window.attr
    length = window.shape[axis]
    return length == window.inputs[0].shape[axis] and (step == 1 or length == 1)


def _slice(node: Node) -> Node | None:
    x, start, length = node.inputs[0], scalar_of(node.inputs[1]), scalar_of(node.inputs[2])
    axis, step = node.attr
    if start is None or not length:
        return None
    if _is_whole(node):
        return x
    if x.op is BROADCAST:
        inner = _at_full_rank(x)
        if inner.shape[axis] == 1:
            return inner
        return (
            ops.slice_axis(inner, axis, start, length, step) if has_literal_shape(inner) else None
        )
    if x.op is CONVOLVE and axis == x.ndim - 1 and step == 1:  # Its ends are often costly, and cut.
        return CONVOLVE(*x.inputs[:2], x.inputs[2] + start, length, attr=x.attr)
    if x.op is CONCATENATE and x.attr == axis and step == 1 and has_literal_shape(x):
        for piece in x.inputs:
            if start >= 0 and start + length <= piece.static_shape[axis]:
                return ops.slice_axis(piece, axis, start, length)
            start -= piece.static_shape[axis]
            if start < 0:
                break
    return None


def _trim(node: Node) -> Node | None:
    """Data has decided the number of steps."""
    length = node.shape[node.attr]
    return ops.slice_axis(node.inputs[0], node.attr, 0, length) if isinstance(length, int) else None


def _embed(node: Node) -> Node | None:
    return node.inputs[0] if _is_whole(node) else None


def _concatenate(node: Node) -> Node | None:
    pieces = [x for x in node.inputs if x.shape[node.attr] != 0]
    return ops.concatenate(pieces, node.attr) if 0 < len(pieces) < len(node.inputs) else None


def _gather(node: Node) -> Node | None:
    x, first, *rest = node.inputs
    position = scalar_of(first)
    if position is None:
        return None
    x = ops.take_at(x, position, node.attr)
    return ops.gather(x, rest, node.attr) if rest else x


def _reduce_before_rearranging(op: Reduction, view: Node, axes: tuple[int, ...]) -> Node:
    inner = sorted(view.attr[axis] for axis in axes if view.attr[axis] is not None)
    kept = [axis for axis in range(view.inputs[0].ndim) if axis not in inner]
    order = [a if a is None else kept.index(a) for i, a in enumerate(view.attr) if i not in axes]
    return ops.rearrange(reduce(op, view.inputs[0], inner), order)


def _reduce(node: Node) -> Node | None:
    op, axes, x = node.op, node.attr, node.inputs[0]
    assert isinstance(op, Reduction)
    if all(x.shape[axis] == 1 for axis in axes):
        return ops.drop_axes(x, axes)
    if x.op is op:
        kept = [axis for axis in range(x.inputs[0].ndim) if axis not in x.attr]
        return reduce(op, x.inputs[0], [*x.attr, *[kept[axis] for axis in axes]])
    if x.op is REARRANGE and x.inputs[0].op is op:
        return _reduce_before_rearranging(op, x, axes)
    if x.op is not BROADCAST or not has_literal_shape(x) or not x.static_size:
        return None
    inner = _at_full_rank(x)
    if op in (MAX, MIN):
        return reduce(op, inner, axes)
    if op is not SUM or not has_literal_shape(inner):
        return None
    repeats = [x.static_shape[axis] for axis in axes if inner.shape[axis] == 1]
    return functools.reduce(ops.multiply, repeats, ops.sum(inner, axes))


def _sum_to(node: Node) -> Node | None:
    x = node.inputs[0]
    return ops.sum_to(x, node.shape) if has_literal_shape(node) and has_literal_shape(x) else None


RULES: Rules = [
    (Op, _empty),
    (LABEL, lambda node: node.inputs[0]),
    (MAY_FAIL, lambda node: node.inputs[0]),
    (MINIBATCH, lambda node: node.inputs[0]),
    (PIECEWISE, lambda node: node.inputs[0]),
    (HISTORY, lambda x: None if isinstance(x.inputs[0].attr, Equations) else without_steps(x)),
    (FINAL, without_steps),
    (ops.Elementwise, _elementwise_first),
    (BROADCAST, _broadcast),
    (REARRANGE, _rearrange),
    (RESHAPE, _reshape),
    (SLICE, _slice),
    (TRIM, _trim),
    (EMBED, _embed),
    (CONCATENATE, _concatenate),
    (GATHER, _gather),
    (Reduction, _reduce),
    (SUM_TO, _sum_to),
]
