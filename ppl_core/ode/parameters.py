"""Packing what one system's expressions take from outside into blocks of parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import substitute, toposort
from ppl_core.ode.equations import parameter
from ppl_core.ode.systems import Element, Systems
from ppl_core.transforms.vectorize import vectorize

Columns = tuple[list[Node], Node]
"""Some scalars, and an array that has their values along its last axis."""


def _elements(systems: Systems, leaves: Sequence[Node]) -> list[Columns]:
    """One gather serves all that come from one tensor."""
    by_source = defaultdict(list)
    for x in leaves:
        source, positions = systems.elements[x]
        by_source[source, len(positions)].append(x)
    found = []
    for (source, _), group in by_source.items():
        group.sort(key=lambda x: systems.elements[x].positions[0])
        positions = np.stack([systems.elements[x].positions for x in group], 1)
        found.append((group, Element(source, positions).taken()))
    return found


def with_parameters(
    outputs: Sequence[Node],
    systems: Systems,
    by_piece: Mapping[Node, Node],
    is_moving: Callable[[Node], bool],
) -> tuple[list[Node], list[Node]]:
    """Return the outputs in terms of `parameter` symbols, and the blocks that hold those.

    `by_piece` has a vector for each leaf that changes from piece to piece.
    """
    changing, computed = set(by_piece), set[Node]()
    for x in toposort(outputs):
        if not changing.isdisjoint(x.inputs):
            changing.add(x)
        if x.inputs and (
            not isinstance(x.op, ops.Elementwise) or not computed.isdisjoint(x.inputs)
        ):
            computed.add(x)

    def is_outside(x: Node) -> bool:
        return (x in changing or x in computed or x in systems.elements) and not is_moving(x)

    outside = [x for x in toposort(outputs, is_outside) if is_outside(x)]
    piecewise = [x for x in outside if x in changing]
    steady = [x for x in outside if x in computed and x not in changing]
    pieces = next(iter(by_piece.values())).shape[0]
    arrays = systems.spread([*vectorize(piecewise, by_piece, pieces), *steady])
    columns = _elements(systems, [x for x in outside if x in systems.elements])
    columns += [
        ([x], ops.insert_axes(a, a.ndim)) for x, a in zip(piecewise + steady, arrays, strict=True)
    ]

    blocks: dict[Hashable, list[Columns]] = defaultdict(list)
    for scalars, array in columns:
        blocks[array.is_data, array.dtype, array.shape[:-1]].append((scalars, array))
    symbols = {
        x: ops.cast(parameter(number, column), x.dtype)
        for number, block in enumerate(blocks.values())
        for column, x in enumerate([x for scalars, _ in block for x in scalars])
    }
    joined = [
        ops.concatenate([a for _, a in block], block[0][1].ndim - 1) for block in blocks.values()
    ]
    return substitute(outputs, symbols), joined
