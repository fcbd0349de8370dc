"""Random variables as leaves of the graph, and rewriting the graphs around them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ppl.distributions import data_checks
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import CONSTANT, Node, Slot
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import rebuild, toposort, variables_of

if TYPE_CHECKING:
    from ppl.distributions.base import Distribution


class RandomSlot(Slot):
    """The identity of a random variable. Only those of a model have a name."""

    draw: ClassVar[Callable[..., np.ndarray]]
    """What `eval` gives for an expression in it. `ppl.hooks` supplies this and the next."""
    draw_ahead: ClassVar[Callable[..., Any]]
    """What `scan` does with a step that uses it."""

    def __init__(self, distribution: Distribution, name: str | None = None) -> None:
        super().__init__(name, distribution.dtype)
        self.distribution = distribution


def random_variable(distribution: Distribution, name: str | None = None) -> Node:
    """Make a new leaf. Its parameters are not its inputs, so walks of the graph stop at it."""
    return VARIABLE(*distribution.shape, attr=RandomSlot(distribution, name))


def is_random(x: Any) -> bool:
    return isinstance(x, Node) and isinstance(x.attr, RandomSlot)


def distribution_of(x: Any) -> Distribution:
    if not is_random(x):
        raise TypeError(
            f"expected a random variable, such as `ppl.Normal.dist(0, 1)`, but got {x!r}; "
            "an expression in random variables has no density of its own"
        )
    return x.attr.distribution


def random_leaves(outputs: Iterable[Node]) -> list[Node]:
    """List the random variables that `outputs` use directly."""
    return [x for x in variables_of(outputs) if is_random(x)]


def reached(outputs: Iterable[Node], stop: Callable[[Node], bool]) -> list[Node]:
    """List the nodes under `outputs`, and under the parameters of the random variables there.

    A node for which `stop` holds is listed, but not entered.
    """
    found: dict[Node, None] = {}
    pending = list(outputs)
    while pending:
        nodes = [x for x in toposort(pending, lambda x: x in found or stop(x)) if x not in found]
        found.update(dict.fromkeys(nodes))
        entered = [x for x in nodes if is_random(x) and not stop(x)]
        pending = [y for x in entered for y in distribution_of(x).operands]
    return list(found)


def is_known(node: Node) -> bool:
    """Whether constants and the current data decide a node's value."""
    if node.loops:
        return False
    stack, seen = [node], {node}
    while stack:  # depth first, so that most graphs with an unknown are left at once
        x = stack.pop()
        if x.op is VARIABLE and x.attr.value is None:
            return False
        fresh = [y for y in x.inputs if y.varies and y not in seen]
        seen.update(fresh)
        stack.extend(fresh)
    return True


def known_value(node: Node) -> np.ndarray | None:
    if node.op is CONSTANT:
        return node.attr.array
    return evaluate([node])[0] if is_known(node) else None


class Rewriter:
    """Swaps nodes for others, inside the parameters of `.dist()` leaves too.

    It remembers its work, so that a model is rewritten variable by variable in linear time.
    With `specialise` it also puts in the current data, which makes every extent a literal.
    """

    def __init__(
        self, replacements: Mapping[Node, Node] | None = None, *, specialise: bool = False
    ) -> None:
        self.replacements = dict(replacements or {})
        self.deferred: dict[Node, Callable[[], Node]] = {}
        """Replacements that are made only if they are needed, since making them may fail."""
        self._specialise = specialise

    def __call__(self, node: Node) -> Node:
        new, deferred = self.replacements, self.deferred
        if node in new:
            return new[node]
        if deferred:
            for x in toposort([node], lambda x: x in new or x in deferred):
                if x in deferred and x not in new:
                    new[x] = deferred[x]()
        return rebuild([node], self._visit, done=new)[0]

    def _visit(self, new: Node, x: Node) -> Node:
        if x.op is VARIABLE:
            if self._specialise and x.attr.value is not None:
                return x.attr.value
            if is_random(x) and x.name is None:
                old = x.attr.distribution
                distribution = old.rewritten(self)
                return x if distribution is old else random_variable(distribution)
        if self._specialise and new.is_data:
            data_checks.inspect(x, new)
        return new
