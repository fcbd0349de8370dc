"""Which of a model's named variables depend on which."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ppl.definition.core import Definition
from ppl.definition.entries import Computed, Entry, Factor, Random
from ppl.distributions.leaves import reached
from ppl_core.graph.node import ExtentSlot, Node, Slot


def is_named(node: Node) -> bool:
    return isinstance(node.attr, Slot) and node.attr.name is not None


def named_in(nodes: Iterable[Node]) -> list[str]:
    """Name the nearest named things in expressions, looking through `.dist()` leaves."""
    named = filter(is_named, reached(nodes, is_named))
    return list(dict.fromkeys(x.attr.name for x in named if not isinstance(x.attr, ExtentSlot)))


def parents_of(entry: Entry) -> list[str]:
    if isinstance(entry, Random):
        return named_in(entry.distribution.operands)
    if isinstance(entry, Computed):
        return named_in([entry.expression])
    return named_in(entry.node.inputs) if isinstance(entry, Factor) else []


def parents(model: Definition) -> dict[str, list[str]]:
    """Map each variable, as the user wrote it, to those that it uses directly."""
    return model.kept("parents", lambda: {k: parents_of(e) for k, e in model.written.items()})


def descendants(
    model: Definition, names: Collection[str], *, through_random: bool = True
) -> set[str]:
    """Name what depends on `names`. Without `through_random`, paths end at a random variable."""
    sources, found = set(names), set()
    for name, used in parents(model).items():
        if not sources.isdisjoint(used):
            found.add(name)
            if through_random or not isinstance(model.written[name], Random):
                sources.add(name)
    return found


def ancestors(model: Definition, names: Collection[str]) -> set[str]:
    """Name `names` and all that they depend on."""
    found = set(names)
    for name, used in reversed(parents(model).items()):
        if name in found:
            found.update(used)
    return found


def constraining(model: Definition, names: Collection[str]) -> list[str]:
    """Name the variables whose transforms bear on the prior of `names`, through shared parents."""
    random = {k: entry for k, entry in model.written.items() if isinstance(entry, Random)}
    others = {
        name: ancestors(model, [name]) & random.keys()
        for name, entry in random.items()
        if entry.distribution.constraint is not None
    }
    needed, found = ancestors(model, names), []
    while linked := [name for name, above in others.items() if not needed.isdisjoint(above)]:
        found += linked
        needed.update(*[others.pop(name) for name in linked])
    return found


def sources_in(model: Definition, names: Iterable[str]) -> set[str]:
    """Name `names` and what they use, looking through deterministics but not random variables."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            if isinstance(model.written.get(name), Computed):
                pending += parents(model)[name]
    return found
