"""A part of a graph that can be built only once the data and all extents are known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import as_shape, has_literal_shape
from ppl_core.graph.node import FLOAT, Extent, Node, Op, Shape, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, variables_of
from ppl_core.ops.axes import require_fixed
from ppl_core.transforms.gradient import backpropagate
from ppl_core.transforms.vectorize import vectorize

Builder = Callable[..., Node]
"""From operands with literal extents to floats. It can be hashed and pickled."""


class _Recipe(NamedTuple):
    build: Builder
    operands: int
    """The other inputs are the extents of the result."""


@dataclass(frozen=True)
class _Pullback:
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
class _Stacked:
    build: Builder
    batched: tuple[bool, ...]

    def __call__(self, *operands: Node) -> Node:
        pairs = list(zip(operands, self.batched, strict=True))
        leaves = [variable(None, x.shape[1:], x.dtype) if is_stack else x for x, is_stack in pairs]
        stacks = {leaf: x for leaf, (x, is_stack) in zip(leaves, pairs, strict=True) if is_stack}
        return vectorize([self.build(*leaves)], stacks, next(iter(stacks.values())).shape[0])[0]


def _resolve(recipe: _Recipe, *inputs: Node) -> Node | None:
    operands = inputs[: recipe.operands]
    if not all(map(has_literal_shape, operands)) or any(x.varies for x in inputs if x.is_length):
        return None
    if any(x.attr.value is not None for x in variables_of(operands)):
        return None
    built = recipe.build(*operands)
    # Building finds mistakes, but may use up a constant in which `grad` is asked for later.
    return None if all(x.is_data for x in operands) else built


def _infer(recipe: _Recipe, *inputs: Node) -> tuple[Shape, str]:
    return as_shape(inputs[recipe.operands :]), FLOAT


def _numpy(recipe: _Recipe, *values: np.ndarray) -> np.ndarray:
    return evaluate([recipe.build(*map(constant, values[: recipe.operands]))])[0]


def _gradient(node: Node, g: Node) -> list[Node | None]:
    build, count = node.attr
    operands = node.inputs[:count]
    return [
        deferred(_Pullback(build, k), [g, *operands], x.shape)
        if x.dtype == FLOAT and not x.is_data
        else None
        for k, x in enumerate(operands)
    ]


def _batch(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    build, count = node.attr
    require_fixed(node, batched[count:])
    size = inputs[list(batched).index(True)].shape[0]
    return deferred(_Stacked(build, tuple(batched[:count])), inputs[:count], (size, *node.shape))


class _Deferred(Op):
    def __reduce__(self) -> Any:
        return "DEFERRED"  # Unpickling then imports this module.


DEFERRED = _Deferred("deferred", _infer, _numpy, _gradient, _batch, resolve=_resolve)


def deferred(build: Builder, operands: Sequence[Node], shape: Sequence[Extent]) -> Node:
    """Return `build(*operands)`, or a node of that `shape` which `specialise` turns into it."""
    return DEFERRED(*operands, *shape, attr=_Recipe(build, len(operands)))
