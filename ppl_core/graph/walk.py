"""Walking and rebuilding graphs, without recursion, so that depth is no limit."""

from __future__ import annotations

import copyreg
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from ppl_core.graph.node import ExtentSlot, Node, Op, Slot, apply

Flat = list[tuple[Op, tuple[int, ...], Hashable]]


def toposort(outputs: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """List nodes, inputs first. A node for which `stop` holds is listed, but not entered."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    pending = [iter(outputs)]
    while pending:
        for node in pending[-1]:
            if node in seen:
                continue
            seen.add(node)
            if node.inputs and not (stop and stop(node)):
                path.append(node)
                pending.append(iter(node.inputs))
                break
            order.append(node)
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def is_data(node: Node) -> bool:
    return node.is_data


def rebuild(
    outputs: Sequence[Node],
    visit: Callable[[Node, Node], Node] | None = None,
    stop: Callable[[Node], bool] | None = None,
    done: dict[Node, Node] | None = None,
) -> list[Node]:
    """Replace each node, inputs first, by `visit(node on its new inputs, node as it was)`.

    One for which `stop` holds stays as it is, and one in `done` becomes what it is there. `done`
    gains all the replacements, so that later calls can share them.
    """
    new = {} if done is None else done
    for node in toposort(outputs, (lambda x: x in new or stop(x)) if stop else new.__contains__):
        if node in new:
            continue
        if stop and stop(node):
            new[node] = node
        else:
            rebuilt = node.with_inputs([new[x] for x in node.inputs]) if node.inputs else node
            new[node] = visit(rebuilt, node) if visit else rebuilt
    return [new[node] for node in outputs]


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Swap nodes for others, all at once: the replacements are not themselves searched."""
    return rebuild(outputs, done=dict(replacements))


def variables_of(outputs: Iterable[Node]) -> list[Node]:
    """List the variable leaves, symbolic extents and data among them."""
    return [node for node in toposort(outputs, lambda x: not x.varies) if node.op.is_variable]


def use_counts(outputs: Sequence[Node]) -> Counter[Node]:
    """Count the uses of each node by the outputs and by nodes that are not data."""
    uses = Counter(outputs)
    for node in toposort(outputs, is_data):
        if not node.is_data:
            uses.update(node.inputs)
    return uses


def describe(node: Node) -> str:
    """Name an expression, for an error message, after the named things nearest to it."""

    def is_named(x: Node) -> bool:
        return isinstance(x.attr, Slot) and x.name is not None

    if node.name:
        return repr(node.name)
    nearest = [x for x in toposort([node], is_named) if not isinstance(x.attr, ExtentSlot)]
    names = [x.name for x in nearest if x.name]
    if not names:
        return "an array"
    return "an expression in " + ", ".join(map(repr, names[:4])) + (", ..." if names[4:] else "")


def flatten(node: Node) -> Flat:
    order = toposort([node])
    number = {x: i for i, x in enumerate(order)}
    return [(x.op, tuple(number[y] for y in x.inputs), x.attr) for x in order]


def unflatten(flat: Flat) -> Node:
    nodes: list[Node] = []
    for op, inputs, attr in flat:
        nodes.append(apply(op, tuple(nodes[i] for i in inputs), attr))
    return nodes[-1]


copyreg.pickle(Node, lambda node: (unflatten, (flatten(node),)))
