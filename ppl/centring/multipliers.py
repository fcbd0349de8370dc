"""Finding the effect `location + scale * z` that a non-centred variable z stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.centring.forms import MAX_COMPONENTS, Effect
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node, constant
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops.reduction import MATMUL

_MOST_STEPS = 200
"""Of the search from one variable. An effect is made within a few."""


class _Path(NamedTuple):
    """An expression that is linear in z, and the effect as far as that."""

    node: Node
    elements: np.ndarray | None
    """Which of the effect's elements each of the node's is, unless they are mixed."""
    effect: Effect


class Multipliers:
    """Follows variables on their way into some `parameters`."""

    def __init__(self, parameters: Sequence[Node]) -> None:
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in toposort(parameters, is_data):
            if not (node.is_data or node.loops):
                for x in dict.fromkeys(node.inputs):
                    self._users[x].append(node)

    def effect_of(self, z: Node, start: Node, is_usable: Callable[[Node], bool]) -> Effect | None:
        """Return the effect, if `start`, which is linear in z, is multiplied by an unknown.

        Its location and scale are made of nodes that are `is_usable`.
        """
        plain = Effect(ops.as_float(0.0), ops.as_float(1.0))
        elements = np.arange(z.static_size).reshape(z.static_shape) if start is z else None
        ends = self._ends(_Path(start, elements, plain), z.static_shape, is_usable)
        found, is_known = None, np.zeros(z.static_size, bool)
        for _, elements, effect in ends:
            if not effect.is_scaled:
                continue
            is_new = np.zeros_like(is_known)
            is_new[slice(None) if elements is None else elements] = True
            is_new &= ~is_known
            if found is None:
                found = effect
            elif is_new.any() and effect.factor is found.factor and effect.axis == found.axis:
                mask = constant(is_new.reshape(z.static_shape))
                pair = [ops.where(mask, a, b) for a, b in zip(effect[:2], found[:2], strict=True)]
                found = found._replace(location=pair[0], scale=pair[1])
            is_known |= is_new
        return found

    def _ends(
        self, first: _Path, shape: tuple[int, ...], is_usable: Callable[[Node], bool]
    ) -> Iterator[_Path]:
        pending, steps = [first], 0
        while pending:
            path = pending.pop()
            users = self._users[path.node][: _MOST_STEPS - steps]
            steps += len(users)
            onward = [x for user in users if (x := _follow(path, user, shape, is_usable))]
            # Mixed elements still tell of a common factor, but no longer of whose it is.
            onward = [x for x in onward if x.elements is not None or not path.effect.is_scaled]
            pending += reversed(onward)
            if not onward:
                yield path


def _follow(
    path: _Path, user: Node, shape: tuple[int, ...], is_usable: Callable[[Node], bool]
) -> _Path | None:
    node, elements, effect = path
    others = [x for x in user.inputs if x is not node]
    is_first, is_fixed = user.inputs[0] is node, all(x.is_data for x in others)
    if len(others) != len(user.inputs) - 1:
        return None
    if user.op.picks and is_first and is_fixed and elements is not None:
        return _Path(user, evaluate([user.with_inputs([constant(elements), *others])])[0], effect)
    if user.op is MATMUL and not is_fixed:
        return _correlated(path, user, shape) if is_usable(others[0]) else None
    if user.op in (ops.add, ops.subtract, ops.multiply) or (user.op is ops.divide and is_first):
        if elements is not None:
            elements = np.broadcast_to(elements, user.static_shape)
        own = _for_elements(others[0], elements, shape) if is_usable(others[0]) else None
        if user.op in (ops.add, ops.subtract):
            if own is not None and own.varies and elements is not None:
                effect = effect._replace(location=user.op(effect.location, own))
            return _Path(user, elements if is_first or user.op is ops.add else None, effect)
        if own is None:
            return _Path(user, None, effect) if is_fixed else None
        location, scale = user.op(effect.location, own), user.op(effect.scale, own)
        return _Path(user, elements, effect._replace(location=location, scale=scale))
    return _Path(user, None, effect) if is_fixed and (user.op.linear or user.op.bilinear) else None


def _for_elements(x: Node, elements: np.ndarray | None, shape: tuple[int, ...]) -> Node | None:
    """Lay x out in the effect's shape, if each of its elements meets only one of x's."""
    if x.static_size == 1:
        return ops.rearrange(x, [])
    size = int(np.prod(shape))
    if elements is None or x.static_size > size:
        return None
    if elements.shape == shape and np.array_equal(elements.reshape(-1), np.arange(size)):
        return x
    places = np.broadcast_to(np.arange(x.static_size).reshape(x.static_shape), elements.shape)
    met = np.zeros(size, np.int64)
    met[elements] = places
    if not np.array_equal(met[elements], places):
        return None
    return ops.gather(ops.reshape(x, [x.static_size]), [constant(met.reshape(shape))])


def _correlated(path: _Path, product: Node, shape: tuple[int, ...]) -> _Path | None:
    """Take `z @ factor.T` or `factor @ z`, for a matrix z that may have been transposed."""
    node, elements, effect = path
    is_left = product.inputs[0] is node
    matrix = product.inputs[is_left]
    is_plain = not (effect.is_scaled or effect.location.varies)
    if elements is None or not is_plain or not len(shape) == matrix.ndim == 2:
        return None
    if product.shape != node.shape or matrix.static_shape[0] > MAX_COMPONENTS:
        return None
    own = np.arange(np.prod(shape)).reshape(shape)
    for is_transposed, layout in enumerate((own, own.T)):
        if np.array_equal(elements, layout):
            factor = ops.matrix_transpose(matrix) if is_left else matrix
            return _Path(
                product, elements, effect._replace(factor=factor, axis=is_left ^ is_transposed)
            )
    return None
