"""A part of a graph that can be built only once the data and all extents are known.

If it can be built sooner, a `POSED` node keeps its recipe beside it, which is what a saved model
stores. `specialise` removes those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import as_shape, has_literal_shape
from ppl_core.graph.node import FLOAT, INT, Extent, ExtentSlot, Node, Op, Shape, Slot, constant
from ppl_core.graph.variables import VARIABLE, variable
from ppl_core.graph.walk import substitute, variables_of
from ppl_core.ops.axes import require_fixed
from ppl_core.ops.shape import broadcast_to
from ppl_core.transforms.gradient import backpropagate
from ppl_core.transforms.vectorize import vectorize

Builder = Callable[..., Node]
"""From operands with literal extents to floats. It can be hashed and pickled."""


class _Recipe(NamedTuple):
    build: Builder
    operands: int
    """The other inputs are the extents of the result, and last a constant or `_UNSPECIALISED`."""


class _Flag(Slot):
    """Of data that means nothing, and that only `specialise` replaces by a constant."""


_UNSPECIALISED = VARIABLE(attr=_Flag(None, INT))
_UNSPECIALISED.attr.value = constant(0)


@dataclass(frozen=True)
class Pullback:
    build: Builder
    place: int

    def __call__(self, cotangent: Node, *operands: Node) -> Node:
        # All unknowns are stood in for, so that the pullbacks to each of them share their work.
        leaves = [
            variable(None, x.shape) if x.dtype == FLOAT and (k == self.place or x.varies) else x
            for k, x in enumerate(operands)
        ]
        seed = variable(None, cotangent.shape)
        pulled = backpropagate([(self.build(*leaves), seed)], [leaves[self.place]])
        return substitute(pulled, dict(zip([seed, *leaves], [cotangent, *operands], strict=True)))[
            0
        ]


@dataclass(frozen=True)
class Stacked:
    build: Builder
    batched: tuple[bool, ...]

    def __call__(self, *operands: Node) -> Node:
        pairs = list(zip(operands, self.batched, strict=True))
        leaves = [variable(None, x.shape[1:], x.dtype) if is_stack else x for x, is_stack in pairs]
        stacks = {leaf: x for leaf, (x, is_stack) in zip(leaves, pairs, strict=True) if is_stack}
        return vectorize([self.build(*leaves)], stacks, next(iter(stacks.values())).shape[0])[0]


def _slots_of(operands: Sequence[Node]) -> list[Slot]:
    return [x.attr for x in variables_of(operands) if not isinstance(x.attr, _Flag)]


def _resolve(recipe: _Recipe, *inputs: Node) -> Node | None:
    operands = inputs[: recipe.operands]
    if not all(map(has_literal_shape, operands)) or any(x.varies for x in inputs if x.is_length):
        return None
    if any(slot.value is not None for slot in _slots_of(operands)):
        return None
    built = recipe.build(*operands)
    # Building finds mistakes, but may use up a constant in which `grad` is asked for later.
    return None if all(x.is_data for x in operands) else POSED(built, *inputs, attr=recipe)


def _infer(recipe: _Recipe, *inputs: Node) -> tuple[Shape, str]:
    return as_shape(inputs[recipe.operands : -1]), FLOAT


def _numpy(recipe: _Recipe, *values: np.ndarray) -> np.ndarray:
    return evaluate([recipe.build(*map(constant, values[: recipe.operands]))])[0]


def _gradient(node: Node, g: Node) -> list[Node | None]:
    (build, operands, _), flag = parts_of(node), node.inputs[-1]
    return [
        DEFERRED(g, *operands, *x.shape, flag, attr=_Recipe(Pullback(build, k), len(operands) + 1))
        if x.dtype == FLOAT and not x.is_data
        else None
        for k, x in enumerate(operands)
    ]


def _stacked(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> tuple[Any, _Recipe]:
    build, count = node.attr
    require_fixed(node, batched[count:])
    size = inputs[list(batched).index(True)].shape[0]
    recipe = _Recipe(Stacked(build, tuple(batched[:count])), count)
    return (*inputs[:count], size, *inputs[count:]), recipe


def _batch(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    stacked, recipe = _stacked(node, inputs, batched)
    return DEFERRED(*stacked, attr=recipe)


def _batch_posed(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    stacked, recipe = _stacked(node, inputs[1:], batched[1:])
    built = broadcast_to(inputs[0], (stacked[recipe.operands], *node.shape))
    return POSED(built, *stacked, attr=recipe)


def _posed_gradient(node: Node, g: Node) -> list[Node | None]:
    """Going through what was built is quicker, but leaves no recipe. A function needs none."""
    slots = _slots_of(parts_of(node)[1])
    is_function = not node.loops and all(type(slot) in (Slot, ExtentSlot) for slot in slots)
    return [g] if is_function else [None, *_gradient(node, g)]


class _Deferred(Op):
    def __reduce__(self) -> Any:
        return self.name.upper()  # Unpickling then imports this module.


DEFERRED = _Deferred("deferred", _infer, _numpy, _gradient, _batch, resolve=_resolve)
POSED: Op = _Deferred(
    "posed",
    lambda _, built, *others: (built.shape, built.dtype),
    lambda _, built, *others: built,
    _posed_gradient,
    _batch_posed,
    resolve=lambda _, built, *others: None if others[-1].varies else built,
)
"""Of what was built, and then the inputs of the deferred node."""


def deferred(build: Builder, operands: Sequence[Node], shape: Sequence[Extent]) -> Node:
    """Return `build(*operands)`, or a node of that `shape` which `specialise` turns into it."""
    flag = 0 if all(x.is_data for x in operands) else _UNSPECIALISED
    return DEFERRED(*operands, *shape, flag, attr=_Recipe(build, len(operands)))


def parts_of(node: Node) -> tuple[Builder, Sequence[Node], Sequence[Node]]:
    """Return what `deferred` was given."""
    (build, count), inputs = node.attr, node.inputs[node.op is POSED : -1]
    return build, inputs[:count], inputs[count:]
