"""Walls: inequalities outside which the density is 0, and the bounds that they put on a variable.

`Uniform("y", 0, top, observed=y)` has the wall `y <= top`, which is the bound `top >= y.max()`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ppl.definition.entries import Factor, Observed
from ppl.distributions.compound import Censored, IntervalCensored
from ppl.distributions.continuous.generalised import Generalised, is_within_end
from ppl.distributions.leaves import distribution_of
from ppl.lowering.terms import Lowered
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import BOOL, Node, constant, scalar_of
from ppl_core.graph.walk import is_data, substitute, toposort

_ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.power)
_PRODUCTS = (ops.multiply, ops.mul0)
_NEVER_NEGATIVE = (ops.exp, ops.sigmoid, ops.softplus, ops.absolute, ops.sqrt)


def margins_of(term: Node) -> dict[Node, bool]:
    """Find expressions that must all be at least 0 for a term of the density to be finite.

    For each, say whether the term states so in a comparison, or just takes its logarithm.
    """
    margins: dict[Node, bool] = {}
    # A sum is -inf if a part is, and any arithmetic is NaN if a part is.
    pending, seen = [(term, True)], set[tuple[Node, bool]]()
    while pending:
        node, is_summand = item = pending.pop()
        if item in seen or node.is_data or node.loops:
            continue
        seen.add(item)
        if node.op is ops.log:
            margins.setdefault(node.inputs[0], False)
        elif node.op is ops.log1p:
            margins.setdefault(1 + node.inputs[0], False)
        elif node.op is ops.where and is_summand:
            condition, yes, no = node.inputs
            for holds, kept, other in ((True, yes, no), (False, no, yes)):
                if _is_impossible(other):
                    margins |= dict.fromkeys(_comparisons(condition, holds), True)
                    pending.append((kept, True))
        elif node.op.copies or node.op.name == "sum":
            pending.append((node.inputs[0], is_summand))
        elif node.op in _ARITHMETIC:
            adds = (node.op in (ops.add, ops.subtract), node.op is ops.add)
            pending += [(x, is_summand and adds[k]) for k, x in enumerate(node.inputs)]
    return margins


def _is_impossible(node: Node) -> bool:
    while node.op.copies:
        node = node.inputs[0]
    return bool(scalar_of(node) == -np.inf)


def _comparisons(condition: Node, holds: bool) -> Iterator[Node]:
    """Yield the margins of a condition that must hold, or must fail, everywhere."""
    pending = [(condition, holds)]
    while pending:
        node, holds = pending.pop()
        if node.is_data or node.dtype != BOOL:
            continue
        if node.op in (ops.less, ops.less_equal):
            low, high = map(ops.as_float, node.inputs if holds else reversed(node.inputs))
            yield high - low
        elif node.op is ops.bit_not:
            pending.append((node.inputs[0], not holds))
        elif node.op is (ops.bit_and if holds else ops.bit_or):
            pending += [(x, holds) for x in node.inputs]
        elif node.op.copies or node.op.name == ("all" if holds else "any"):
            pending.append((node.inputs[0], holds))


def walls_of_data(lowered: Lowered, name: str) -> dict[Node, bool]:
    """Find the margins of a term that its data shift, and whether each is surely a support's.

    The others are the domains of parameters. A parameter that leaves its domain lacks a link,
    which the user should hear of.
    """
    entry = lowered.entries[name]
    if not isinstance(entry, Observed | Factor):
        return {}
    margins = margins_of(lowered.terms[name])
    if isinstance(entry, Observed):
        order = toposort(margins)
        seen = lowered.rewrite(entry.observations)
        with_data = {seen, ops.as_float(seen)}
    else:
        order = toposort(margins, is_data)
        with_data = {x for x in order if x.is_data and x.static_size > 1}
    shifted: set[Node] = set()
    for node in order:
        if not with_data.isdisjoint(node.inputs):
            with_data.add(node)
            is_sum = node.op in (ops.add, ops.subtract) and 0 not in map(scalar_of, node.inputs)
            if is_sum or not shifted.isdisjoint(node.inputs):
                shifted.add(node)
    is_observed = isinstance(entry, Observed)
    return {x: is_stated and is_observed for x, is_stated in margins.items() if x in shifted}


def walls_of_censored(lowered: Lowered, name: str) -> dict[Node, bool]:
    """Find the wall of censored maxima or excesses, which their term hides in its branches.

    A row is possible if the point of its interval that is nearest to `mu` lies within their end.
    """
    entry = lowered.entries[name]
    if not isinstance(entry, Observed):
        return {}
    params, seen = entry.distribution.params, entry.observations
    if not isinstance(entry.distribution, Censored | IntervalCensored):
        return {}
    if not isinstance(outcome := distribution_of(params["dist"]), Generalised):
        return {}
    if entry.bounds is not None:
        lower, upper = entry.bounds.ends()
    else:
        lower = ops.where(seen <= params["lower"], -np.inf, seen)
        upper = ops.where(seen >= params["upper"], np.inf, seen)
    mu, sigma, xi = outcome.params.values()
    nearest = ops.minimum(ops.maximum(mu, lower), upper)
    if entry.weights is not None:
        nearest = ops.where(entry.weights > 0, nearest, mu)
    return dict.fromkeys(
        _comparisons(lowered.rewrite(is_within_end(nearest, mu, sigma, xi)), True), True
    )


class Limits(NamedTuple):
    """A margin solved for a variable: `signs * (variable.ravel()[elements] - values) >= 0`."""

    elements: np.ndarray
    signs: np.ndarray
    values: Node
    is_slope: bool = False
    """Whether data multiply the variable, so that rows near 0 set bounds that swing widely."""

    def take(self, rows: np.ndarray) -> Limits:
        values = _take(self.values, rows)
        return Limits(self.elements[rows], self.signs[rows], values, self.is_slope)


def _take(node: Node, places: np.ndarray) -> Node:
    flat = ops.reshape(node, [node.static_size])
    if np.array_equal(places, np.arange(node.static_size)):
        return flat
    return ops.gather(flat, [constant(places)])


def _numbered(node: Node) -> np.ndarray:
    return np.arange(node.static_size).reshape(node.static_shape)


def _depending_on(leaf: Node, margin: Node) -> set[Node]:
    involved = {leaf}
    for node in toposort([margin], is_data):
        if not involved.isdisjoint(node.inputs):
            involved.add(node)
    return involved


def _origins(node: Node, source: Node) -> np.ndarray | None:
    """Say from which element of `source` each one of `node` comes, if data decide that."""
    if not node.op.picks:
        return np.broadcast_to(_numbered(source), node.static_shape).ravel()
    if source is not node.inputs[0] or not all(x.is_data for x in node.inputs[1:]):
        return None
    return evaluate([node], {source: _numbered(source)})[0].ravel().astype(int)


def solve(margin: Node, variable: Node, leaf: Node, positive: Collection[Node]) -> Limits | None:
    """Undo a margin's ops one at a time, down to a variable whose unconstrained value is `leaf`.

    The variable must occur once, under shifts, scales, reciprocals, `exp` and indexing.
    `positive` holds expressions that are known to be so.
    """
    involved = _depending_on(leaf, margin)
    node, size = margin, margin.static_size
    elements, signs, values = np.arange(size), np.ones(size), ops.zeros((size,))
    is_slope = False
    while node is not variable:
        inner = [x for x in node.inputs if x in involved]
        others = [x for x in node.inputs if x not in involved]
        if len(inner) != 1 or (origins := _origins(node, source := inner[0])) is None:
            return None
        if node.op.picks:
            node, elements = source, origins[elements]
            continue
        if node.op is ops.negative:
            signs, values = -signs, -values
        elif node.op is ops.exp and values.is_data:
            values = ops.log(ops.maximum(values, 0.0))
        elif node.op in (ops.add, ops.subtract, ops.divide, *_PRODUCTS):
            other = _take(ops.broadcast_to(others[0], node.shape), elements)
            is_first = source is node.inputs[0]
            if node.op is ops.add:
                values = values - other
            elif node.op is ops.subtract:
                signs, values = (signs, values + other) if is_first else (-signs, other - values)
            elif node.op is ops.divide and not is_first:
                if not (values.is_data and _is_positive(source, positive)):
                    return None
                signs, values = -signs * np.sign(evaluate([values])[0]), other / values
            elif other.is_data or _is_positive(others[0], positive):
                is_slope |= others[0].is_data and others[0].static_size > 1
                values = values / other if node.op in _PRODUCTS else values * other
                signs = signs * np.sign(evaluate([other])[0]) if other.is_data else signs
            else:
                return None
        else:
            return None
        node, elements = source, origins[elements]
        elements, signs, values, _ = Limits(elements, signs, values).take(np.flatnonzero(signs))
    return Limits(elements, signs, values, is_slope)


def least_scale(
    margin: Node, variable: Node, leaf: Node, positive: Collection[Node]
) -> Node | None:
    """Solve `1 + x / scale` for a variable that is a factor of the scale, or a term of its log.

    Return the lower bound of each element, which is -inf while all its x are positive.
    """
    if margin.op is not ops.subtract or scalar_of(margin.inputs[1]) != -1:
        return None
    involved = _depending_on(leaf, margin)
    node = ratio = margin.inputs[0]
    elements, power, is_log = np.arange(ratio.static_size), 1, False
    while node is not variable:
        inner = [x for x in node.inputs if x in involved]
        if len(inner) != 1 or (origins := _origins(node, source := inner[0])) is None:
            return None
        keeps, inverts = ((ops.add,), ops.subtract) if is_log else (_PRODUCTS, ops.divide)
        if node.op is inverts:
            power *= 1 if source is node.inputs[0] else -1
        elif node.op is ops.exp and not is_log:
            is_log = True
        elif not (node.op.picks or node.op in keeps):
            return None
        node, elements = source, origins[elements]
    if power != -1 or not (is_log or variable in positive):
        return None
    neutral = ops.broadcast_to(0.0 if is_log else 1.0, variable.shape)
    needed = ops.reshape(substitute([-ratio], {variable: neutral})[0], [len(elements)])
    least = tightest(Limits(elements, np.ones(len(elements)), needed), 1, variable)
    return (
        least
        if least is None
        else ops.where(least > 0, ops.log(least) if is_log else least, -np.inf)
    )


def _is_positive(node: Node, positive: Collection[Node]) -> bool:
    while node.op.picks and node not in positive:
        node = node.inputs[0]
    return node in positive or node.op in _NEVER_NEGATIVE


def tightest(limits: Limits, sign: int, variable: Node) -> Node | None:
    """Return the lower (1) or upper (-1) bound of each element, which may be infinite."""
    elements, _, values, _ = limits.take(np.flatnonzero(limits.signs == sign))
    if not elements.size:
        return None
    if values.is_data:
        highest = np.full(variable.static_size, -np.inf)
        np.fmax.at(highest, elements, sign * evaluate([values])[0])
        return constant(sign * highest.reshape(variable.static_shape))
    # A table with a row for each element, padded with the place of an infinity.
    order, counts = np.argsort(elements, kind="stable"), np.bincount(elements)
    table = np.full((variable.static_size, counts.max()), len(elements))
    places = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    table[elements[order], places] = order
    if table.size > len(elements):
        values = ops.concatenate([values, constant([-sign * np.inf])], 0)
    rows = ops.reshape(_take(values, table.ravel()), table.shape)
    return ops.reshape((ops.max if sign > 0 else ops.min)(rows, [1]), variable.shape)
