"""Applying lists of rules until none fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ppl_core import ops
from ppl_core.graph.node import Node, Op
from ppl_core.graph.walk import rebuild

Rule = Callable[[Node], Node | None]
"""Returns a replacement, which need only broadcast to the node's shape, or None."""
Rules = Sequence[tuple[Op | type[Op], Rule]]
"""Each rule with the op, or class of ops, at the root of what it matches."""


class Rewriter:
    """Rewrites inputs before their users; of the rules that fit a node, the first wins."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._by_op: dict[Op, list[Rule]] = {}
        self._done: dict[Node, Node] = {}

    def _rules_for(self, op: Op) -> list[Rule]:
        if op not in self._by_op:
            self._by_op[op] = [
                rule
                for root, rule in self._rules
                if root is op or (isinstance(root, type) and isinstance(op, root))
            ]
        return self._by_op[op]

    def __call__(self, outputs: Sequence[Node]) -> list[Node]:
        return rebuild(outputs, self._visit, done=self._done)

    def _visit(self, node: Node, old: Node) -> Node:
        node = old if old.op.is_variable else node  # whose extents are part of its identity
        if node not in self._done:
            self._done[node] = self._rewrite(node)
        return self._done[node]

    def _rewrite(self, node: Node) -> Node:
        for rule in self._rules_for(node.op):
            new = rule(node)
            if new is None:
                continue
            new = ops.broadcast_to(ops.cast(new, node.dtype), node.shape)
            if new is not node:
                return self([new])[0]
        return node
