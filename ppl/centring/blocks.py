"""A position cut into blocks, some of which have a form: what the change of coordinates acts on."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from ppl.centring.forms import Form, Independent, NonCentred, form_of
from ppl.centring.multipliers import Multipliers
from ppl.definition.entries import UNSET, Random
from ppl.lowering.bounded import BoundedPosition, Bounds
from ppl.lowering.terms import Lowered, Position
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, toposort, variables_of
from ppl_core.ops.callback import CALLBACK

MAX_FORMS = 100
"""Each has its own code, and more would take seconds to compile. The largest are kept."""


class Block(NamedTuple):
    span: slice
    leaf: Node
    form: Form | None


def forms_of(lowered: Lowered, position: BoundedPosition) -> dict[str, Form]:
    """Find the variables with an unknown location or scale, written centred or not.

    No form depends on its own variable, even by way of other forms.
    """

    def rewrite(x: Node) -> Node:
        return position.in_coordinates([lowered.rewrite(x)])[0]

    forms, fixed, earlier = {}, {}, set[Node]()
    for entry in lowered.free:
        name = entry.name
        if (value := position.values.get(name)) is None:
            continue
        is_plain = entry.default_transform is UNSET and entry.extra_transform is None
        # A floor leaves a coordinate as it is, except close to it.
        is_moved = name in lowered.coordinates or isinstance(position.bounds.get(name), Bounds)
        is_plain = is_plain and not is_moved
        form = form_of(entry.distribution, rewrite) if is_plain and value.static_size else None
        if form is not None:
            parents = variables_of(form.parameters)
            if not parents and isinstance(form, Independent):
                fixed[name] = form
            elif parents and earlier.issuperset(parents) and not _calls_python(form.parameters):
                forms[name] = form
        earlier.add(value)
    if not fixed:
        return forms

    random = [entry for entry in lowered.entries.values() if isinstance(entry, Random)]
    multipliers = Multipliers([rewrite(x) for y in random for x in y.distribution.params.values()])
    parents_of = {position.values[k]: variables_of(x.parameters) for k, x in forms.items()}
    # The larger of two variables that multiply each other is the one that has a scale.
    for name in sorted(fixed, key=lambda name: -position.values[name].static_size):
        z = position.values[name]

        def is_usable(x: Node, z: Node = z) -> bool:
            ancestors = _ancestors(x, parents_of)
            is_sampled = z not in ancestors and earlier.issuperset(ancestors)
            return is_sampled and not _calls_python([x])

        if effect := multipliers.effect_of(z, lowered.natural(name), is_usable):
            forms[name] = NonCentred(fixed[name], effect)
            parents_of[z] = variables_of(forms[name].parameters)
    return forms


def _ancestors(x: Node, parents_of: Mapping[Node, list[Node]]) -> set[Node]:
    found, pending = set[Node](), variables_of([x])
    while pending:
        if (leaf := pending.pop()) not in found:
            found.add(leaf)
            pending += parents_of.get(leaf, [])
    return found


def _calls_python(nodes: list[Node]) -> bool:
    """A user's function would be called three times as often, and could raise where none hears."""
    return any(x.op is CALLBACK and not x.is_data for x in toposort(nodes, is_data))


def blocks_of(position: Position, forms: Mapping[str, Form]) -> list[Block]:
    """Join neighbours that are alike and that no form depends on, as a Python loop makes them."""
    blocks = _joined(
        [Block(position.spans[k], x, forms.get(k)) for k, x in position.values.items()]
    )
    formed = sorted((x for x in blocks if x.form), key=lambda x: -x.leaf.static_size)
    dropped = {block.leaf for block in formed[MAX_FORMS:]}
    return _joined([x._replace(form=None) if x.leaf in dropped else x for x in blocks])


def _joined(blocks: list[Block]) -> list[Block]:
    parents = set(variables_of([x for y in blocks if y.form for x in y.form.parameters]))

    def kind(block: Block) -> tuple[int, ...]:
        parameters = block.form.parameters if block.form else []
        is_alike = isinstance(block.form, Independent | None) and not any(
            x.ndim for x in parameters
        )
        is_alone = block.leaf in parents or not is_alike
        return tuple(map(id, [block.leaf] if is_alone else parameters))

    joined = []
    for _, group in itertools.groupby(blocks, kind):
        first, *others = group
        if others:
            span = slice(first.span.start, others[-1].span.stop)
            first = Block(span, variable(None, (span.stop - span.start,)), first.form)
        joined.append(first)
    return joined
