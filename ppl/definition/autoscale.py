"""Default priors that take their scale from the outcome, so that its units do not matter.

A term is defined before its outcome, so its priors start on the scale of a link function. That
changes once, if an outcome on the real line turns out to have the term in its location.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from ppl.definition.core import Definition
from ppl.definition.entries import Observed
from ppl.distributions.base import Distribution
from ppl.distributions.domains import Component, real, real_vector
from ppl.distributions.leaves import distribution_of, is_known, is_random, known_value
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.rewrite.algebra import both_orders

_waiting: weakref.WeakKeyDictionary[Definition, dict[Node, Sequence[Node]]]
_waiting = weakref.WeakKeyDictionary()


def await_outcome(model: Definition, term: Node, variables: Sequence[Node]) -> None:
    """Ask that the `sigma` of some variables, which are in the units of `term`, be set later."""
    _waiting.setdefault(model.root, {})[term] = variables


def _locations(distribution: Distribution) -> Iterator[Node]:
    location = (distribution.location_scale or ["mu"])[0]
    for name, x in distribution.params.items():
        is_component = isinstance(distribution.parameters[name], Component)
        if is_component or (name == location and distribution.support in (real, real_vector)):
            yield x


def _size(x: Node) -> float:
    """Return the root mean square of data, and NaN for an unknown."""
    values = known_value(ops.as_float(x))
    return np.nan if values is None or not values.size else float(np.sqrt(np.mean(values**2)))


def _summands(node: Node) -> Iterator[tuple[Node, float]]:
    """Go through what a tensor is linear in, each with the size of its factor."""
    if is_random(node):
        yield from ((x, 1.0) for x in _locations(distribution_of(node)))
    elif node.op is ops.multiply:
        yield from ((x, _size(factor)) for x, factor in both_orders(node))
    elif node.op is ops.divide:
        yield node.inputs[0], _size(1.0 / node.inputs[1])
    elif node.op.linear or node.op is ops.where:
        yield from ((x, 1.0) for x in node.inputs)


def scale_to_outcome(model: Definition, outcome: Observed) -> None:
    """Give the waiting terms in its location the standard deviation of its observations."""
    if not (waiting := _waiting.get(model.root)):
        return
    values = np.asarray(known_value(outcome.observations), float)
    values = values[np.isfinite(values)]
    pending, seen = [(outcome.node, values.std() if values.size else 0.0)], set()
    while pending and waiting:
        node, scale = pending.pop()
        if node in seen or is_known(node) or not 0 < scale < np.inf:
            continue
        seen.add(node)
        if node not in waiting:
            pending += [(x, scale / factor) for x, factor in _summands(node) if factor > 0]
        for variable in waiting.pop(node, ()):
            prior = distribution_of(variable)
            params = prior.params | {"sigma": constant(scale)}
            variable.attr.distribution = prior.replace(params=params)
            model.changed(data=True)
