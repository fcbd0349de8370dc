"""Rolling scalar terms of one form, as a Python loop makes them, into one vector term."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import CONSTANT, Node, constant
from ppl_core.graph.walk import toposort
from ppl_core.ops.axes import REARRANGE
from ppl_core.ops.shape import SLICE
from ppl_core.staging.terms import Term

MIN_TERMS = 8
MAX_HEIGHT = 40
MAX_SHARED_HEIGHT = 4
"""A taller expression that several terms share is computed once, as a scalar, not in each lane."""

_DATA, _ELEMENT, _OPAQUE = range(3)


def _element(x: Node) -> tuple[Node, int] | None:
    """Return the vector and position that a scalar was taken from."""
    if x.op is not REARRANGE or x.inputs[0].ndim != 1:
        return None
    x, position = x.inputs[0], 0
    while x.op is SLICE:
        position = position * x.attr[1] + int(x.inputs[1].attr.array)
        x = x.inputs[0]
    return x, position


def _forms(bodies: Sequence[Node]) -> dict[Node, int]:
    """Number scalar expressions so that those which differ only in their leaves agree."""

    def is_leaf(x: Node) -> bool:
        return x.is_data or not isinstance(x.op, ops.Elementwise)

    order = toposort(bodies, is_leaf)
    users = Counter(x for node in order if not is_leaf(node) for x in set(node.inputs))
    numbers: dict[Hashable, int] = {}
    forms: dict[Node, int] = {}
    heights: dict[Node, int] = {}
    for node in order:
        if is_leaf(node):
            forms[node] = _DATA if node.is_data else _ELEMENT if _element(node) else _OPAQUE
            heights[node] = 0
            continue
        heights[node] = 1 + max(heights[x] for x in node.inputs)
        if heights[node] > (MAX_SHARED_HEIGHT if users[node] > 1 else MAX_HEIGHT):
            forms[node], heights[node] = _OPAQUE, MAX_SHARED_HEIGHT
        else:
            key = (node.op, *[(forms[x], x.dtype) for x in node.inputs])
            forms[node] = numbers.setdefault(key, _OPAQUE + 1 + len(numbers))
    return forms


def _stack(nodes: Sequence[Node]) -> Node:
    if len(set(nodes)) == 1:
        return nodes[0]
    if all(x.op is CONSTANT for x in nodes):
        return constant([x.attr.array for x in nodes])
    elements = [element for x in nodes if (element := _element(x))]
    if len(elements) == len(nodes) and len({vector for vector, _ in elements}) == 1:
        return ops.gather(elements[0][0], [constant(np.array([i for _, i in elements]))])
    return ops.stack(nodes)


def _pack(nodes: tuple[Node, ...], forms: dict[Node, int], packed: dict[Hashable, Node]) -> Node:
    if nodes not in packed:
        if forms[nodes[0]] <= _OPAQUE or len(set(nodes)) == 1:
            packed[nodes] = _stack(nodes)
        else:
            columns = zip(*[x.inputs for x in nodes], strict=True)
            packed[nodes] = nodes[0].with_inputs([_pack(xs, forms, packed) for xs in columns])
    return packed[nodes]


def roll_scalars(terms: Sequence[Term]) -> list[Term]:
    def is_scalar(term: Term) -> bool:
        return not (term.body.shape or term.weight.shape or term.body.is_data)

    scalars = [term for term in terms if is_scalar(term)]
    if len(scalars) < MIN_TERMS:
        return list(terms)
    forms = _forms([term.body for term in scalars])
    alike: dict[Hashable, list[Term]] = defaultdict(list)
    for term in scalars:
        alike[forms[term.body], term.scale, term.is_check].append(term)
    rolled = [term for term in terms if not is_scalar(term)]
    packed: dict[Hashable, Node] = {}
    for group in alike.values():
        bodies = tuple([term.body for term in group])
        if len(set(bodies)) < MIN_TERMS:
            rolled += group
        else:
            weight = _stack([term.weight for term in group])
            rolled.append(group[0]._replace(body=_pack(bodies, forms, packed), weight=weight))
    return rolled
