"""Copying a model variable by variable, with changes to some of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ppl.definition.ancestry import named_in, parents_of
from ppl.definition.coords import Dimension
from ppl.definition.core import Definition
from ppl.definition.data import data_leaf
from ppl.definition.entries import Computed, Entry, Factor, Given, Observed, Random
from ppl.distributions.leaves import Rewriter, is_random, random_variable
from ppl.distributions.transforms.base import Transform
from ppl.errors import about
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.variables import data_variable
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import holds_tensor


@dataclasses.dataclass(frozen=True)
class Change:
    """What becomes of one variable in a new model."""

    make: Callable[[Entry, Definition, Rewriter], Entry]
    """Returns the entry that the variable's children are to use."""
    uses: Sequence[Node] = ()
    """Tensors of the old model that `make` needs, beside what the variable itself does."""
    cuts_parents: bool = False


def _transforms(entry: Entry) -> dict[str, Transform]:
    return {field: x for field, x in vars(entry).items() if isinstance(x, Transform)}


def bounds_of(transform: Any) -> list[Node]:
    """List the tensors that a transform holds."""
    bounds = []

    def note(bound: Node) -> Node:
        bounds.append(bound)
        return bound

    if isinstance(transform, Transform):
        transform.rewritten(note)
    return bounds


def _held_by(entry: Entry) -> list[Node]:
    held = [bound for transform in _transforms(entry).values() for bound in bounds_of(transform)]
    return [*held, *entry.data] if isinstance(entry, Observed) else held


def needs_of(entry: Entry) -> list[str]:
    """Name what must be defined before a variable: its parents, observations and bounds."""
    return parents_of(entry) + named_in(_held_by(entry))


def tensors_of(entry: Entry) -> list[Node]:
    """List a variable's own tensor and all others that it holds."""
    tensors = [entry.node, *_held_by(entry)]
    if isinstance(entry, Random) and holds_tensor(entry.initval):
        tensors.append(as_tensor(entry.initval))
    return tensors


def copied(entry: Entry, model: Definition, rewrite: Rewriter) -> Entry:
    fields: dict[str, Any] = {}
    if isinstance(entry, Random):
        node = random_variable(entry.distribution.rewritten(rewrite), entry.name)
        fields |= {field: x.rewritten(rewrite) for field, x in _transforms(entry).items()}
        if isinstance(entry, Observed):
            fields["observations"] = rewrite(entry.observations)
            fields["weights"] = None if entry.weights is None else rewrite(entry.weights)
            fields["bounds"] = entry.bounds and entry.bounds.map(rewrite)
    elif isinstance(entry, Computed):
        fields["expression"] = rewrite(entry.expression)
        node = ops.label(fields["expression"], entry.name)
    elif isinstance(entry, Factor):
        node = ops.label(rewrite(entry.node.inputs[0]), entry.name)
    else:
        node = data_leaf(model, entry.name, entry.node.attr.value, entry.node.attr.vocabulary)
        for old in (entry.node, *entry.aliases):
            if old.op is node.op and not is_random(old):
                rewrite.replacements.update(zip(old.inputs, node.inputs, strict=True))
    return dataclasses.replace(entry, node=node, **fields)


def _ordered(model: Definition, changes: Mapping[str, Change]) -> list[Entry]:
    """List the variables in order of definition, as far as what the changes use allows."""
    needs = {name: needs_of(entry) for name, entry in model.written.items()}
    for name, change in changes.items():
        used = [other for other in named_in(change.uses) if other != name]
        needs[name] = ([] if change.cuts_parents else needs[name]) + used
    done = {name: None for name, entry in model.written.items() if isinstance(entry, Given)}
    done = {name: None for name in done if name not in changes or not needs[name]}
    path: set[str] = set()
    stack = list(reversed(model.written))
    while stack:
        name = stack[-1]
        waiting = [other for other in needs[name] if other in needs and other not in done]
        if not waiting:
            done[stack.pop()] = None
            path.discard(name)
        elif name in path:
            raise ValueError(f"{name!r} cannot be replaced by something that depends on it")
        else:
            path.add(name)
            stack += waiting
    return [model.written[name] for name in done]


def rebuild(model: Definition, changes: Mapping[str, Change], new: Definition) -> None:
    """Give an empty model copies of the variables, data and dimensions, with the `changes`."""
    rewrite = Rewriter()
    for name, dimension in model.dimensions.items():
        if dimension.is_own:
            new.dimensions[name] = Dimension.of(name, dimension.length or 0, dimension.labels)
            rewrite.replacements[dimension.extent] = new.dimensions[name].extent
    keys = {name: data_variable(None, x.attr.value) for name, x in model.label_keys.items()}
    rewrite.replacements |= {model.label_keys[name]: x for name, x in keys.items()}
    for entry in _ordered(model, changes):
        with about(entry.name):
            make = changes[entry.name].make if entry.name in changes else copied
            made = make(entry, new, rewrite)
        made.aliases = (*entry.aliases, entry.node)
        rewrite.replacements.update(dict.fromkeys(made.aliases, made.node))
        new.written[made.name] = made
    for entry in new.written.values():  # last, since `set_initval` can use a later variable
        if isinstance(entry, Random) and holds_tensor(entry.initval):
            entry.initval = rewrite(as_tensor(entry.initval))
    for name, dimension in model.dimensions.items():
        if not dimension.is_own:
            new.dimensions[name] = Dimension.of(name, rewrite(dimension.extent), dimension.labels)
    for name, x in keys.items():
        new.dimensions[name].keys, new.dimensions[name].added = x, model.dimensions[name].added
    new.name_axes(new.written.values())
    new.changed()


def written_entry(model: Definition, key: Any) -> Entry:
    """Find a variable that is to be changed."""
    name = model.entry(key).name
    if name in model.hidden:
        raise ValueError(f"{name!r} is integrated out, so it cannot be changed")
    if name not in model.written:
        raise ValueError(
            f"{name!r} is a part of a variable with missing values: change that variable"
        )
    return model.written[name]
