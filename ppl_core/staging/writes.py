"""An array that a Python loop fills by `set_subtensor`, as the values that it writes.

Each write makes a whole new array, so n of them cost n squared. Here a read goes straight to the
value last written there, and only the finished array is put together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node, constant, scalar_of
from ppl_core.graph.walk import is_data, rebuild, toposort
from ppl_core.ops.shape import EMBED, SLICE

MIN_WRITES = 16
MAX_WRITES_READ = 64
"""By one read of an unfinished array."""

Box = tuple[tuple[int, int, int, int], ...]
"""Windows, outermost first, each an axis, a step, a start and a length."""
Users = dict[Node, list[Node | None]]
"""None stands for the caller, who uses the outputs."""


class _Write(NamedTuple):
    array: Node
    box: Box
    value: Node
    adds: bool


def _embedded(x: Node) -> tuple[Box, Node]:
    box = []
    while x.op is EMBED and (start := scalar_of(x.inputs[1])) is not None:
        box.append((*x.attr, start, x.inputs[0].shape[x.attr[0]]))
        x = x.inputs[0]
    return tuple(box), x


def _write_of(node: Node) -> _Write | None:
    """Recognise what `set_subtensor` and `inc_subtensor` make of whole numbers and slices."""
    if node.op is ops.add and node.inputs[0].shape == node.inputs[1].shape:
        box, value = _embedded(node.inputs[1])
        return _Write(node.inputs[0], box, value, adds=True) if box else None
    if node.op is not ops.where:
        return None
    mask, new, old = node.inputs
    if not (mask.is_data and mask.op is ops.less and scalar_of(mask.inputs[0]) == 0):
        return None
    (box, ones), (own, value) = _embedded(mask.inputs[1]), _embedded(new)
    is_whole = mask.shape == old.shape == node.shape and (not new.shape or new.shape == old.shape)
    if box and is_whole and (own == box or not new.shape) and (evaluate([ones])[0] > 0).all():
        return _Write(old, box, ops.broadcast_to(value, ones.shape), adds=False)
    return None


def _within(array: np.ndarray, box: Box) -> np.ndarray:
    for axis, step, start, length in box:
        array = SLICE.numpy((axis, step), array, start, length)
    return array


def _take(x: Node, positions: np.ndarray) -> Node:
    flat = ops.reshape(x, [x.static_size])
    is_all = np.array_equal(positions, np.arange(x.static_size))
    return flat if is_all else ops.gather(flat, [constant(positions)])


class _Filling:
    """Follows, write by write, from which value each element of an array comes."""

    def __init__(self, start: Node) -> None:
        self._values = [start]
        self._source = np.zeros(start.static_shape, int)
        self._position = np.arange(start.static_size).reshape(start.static_shape)

    def write(self, box: Box, value: Node) -> None:
        _within(self._position, box)[...] = np.arange(value.static_size).reshape(value.static_shape)
        _within(self._source, box)[...] = len(self._values)
        self._values.append(value)

    def count(self, box: Box) -> int:
        return len(set(_within(self._source, box).flat))

    def read(self, box: Box) -> Node:
        sources, positions = _within(self._source, box), _within(self._position, box)
        if sources.size == 1:
            value = _take(self._values[sources.item()], positions.reshape(1))
            return ops.reshape(value, sources.shape)
        order = np.argsort(sources, axis=None, kind="stable")
        used, firsts = np.unique(sources.reshape(-1)[order], return_index=True)
        parts = zip(used, np.split(positions.reshape(-1)[order], firsts[1:]), strict=True)
        joined = ops.concatenate([_take(self._values[k], part) for k, part in parts])
        return ops.reshape(_take(joined, np.argsort(order)), sources.shape)


def _views(x: Node, box: Box, users: Users, writer: Node | None) -> Iterator[tuple[Node, Box]]:
    """Yield an array and the slices of it, if they are used other than by slices and `writer`."""
    is_used = False
    for user in users[x]:
        if user is not None and user.op is SLICE and scalar_of(user.inputs[1]) is not None:
            window = (*user.attr, scalar_of(user.inputs[1]), user.shape[user.attr[0]])
            yield from _views(user, (*box, window), users, None)
        elif user is None or user is not writer:
            is_used = True
    if is_used and x.static_size:
        yield x, box


def _forwarded(chain: Mapping[Node, _Write], users: Users) -> dict[Node, Node]:
    """Return what is read of a chain of writes, in terms of the values that it writes."""
    nodes, writes = list(chain), list(chain.values())
    # A few elements that are written again and again are the state of a recurrence.
    if len({write.box for write in writes}) < max(MIN_WRITES, len(writes) / 4):
        return {}
    filling, reads = _Filling(writes[0].array), {}
    for node, (_, box, value, adds), later in zip(nodes, writes, [*nodes[1:], None], strict=True):
        filling.write(box, filling.read(box) + value if adds else value)
        for view, window in _views(node, (), users, later):
            if later is not None and (view is node or filling.count(window) > MAX_WRITES_READ):
                return {}
            reads[view] = filling.read(window)
    return reads


def _chains(writes: Mapping[Node, _Write]) -> Iterator[dict[Node, _Write]]:
    following = {write.array: node for node, write in writes.items()}
    for node, write in writes.items():
        if write.array not in writes or following[write.array] is not node:
            chain = [node]
            while chain[-1] in following:
                chain.append(following[chain[-1]])
            yield {x: writes[x] for x in chain}


def forward_writes(outputs: Sequence[Node]) -> list[Node]:
    nodes = [x for x in toposort(outputs, is_data) if not x.is_data]
    writes = {x: write for x in nodes if not x.loops and (write := _write_of(x))}
    if len(writes) < MIN_WRITES:
        return list(outputs)
    users: Users = defaultdict(list, {x: [None] for x in outputs})
    for node in nodes:
        for x in node.inputs:
            users[x].append(node)
    reads: dict[Node, Node] = {}
    for chain in _chains(writes):
        reads |= _forwarded(chain, users)

    # A value that is written may itself have been read, so replacements are rebuilt in order.
    done: dict[Node, Node] = {}
    for node in nodes:
        if node in reads:
            (done[node],) = rebuild([reads[node]], stop=is_data, done=done)
    return rebuild(outputs, stop=is_data, done=done)
