"""Centres and scales that a model takes from its own rows, which keep their values of the fit.

A statistic is a mean, an extreme or a quantile over rows, or a function of such alone. It
standardises if it meets rows again, as in `x - x.mean()`, and the result is used. Totals, running
sums and lags are no statistics, and one that is only reported is left alone. What is marked as
`Kept`, as the knots of a spline are, counts without any search.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ppl.definition.ancestry import is_named
from ppl.definition.entries import Computed, Factor, Free
from ppl.distributions.fitted import Kept
from ppl.distributions.leaves import Rewriter, distribution_of, is_random, known_value, reached
from ppl.errors import user_stacklevel
from ppl.prediction.fitted import Fitted
from ppl.prediction.matching import known_in, moved
from ppl_core import ops
from ppl_core.graph.extents import current
from ppl_core.graph.node import Node, constant
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import toposort, variables_of
from ppl_core.ops.axes import LABEL, REARRANGE, STOP_GRADIENT
from ppl_core.ops.elementwise import to_float
from ppl_core.ops.indexing import GATHER
from ppl_core.ops.ordering import ARGSORT, SEARCH
from ppl_core.ops.reduction import MATMUL, MAX, MIN, SUM, Reduction
from ppl_core.ops.shape import ARANGE, BROADCAST, SLICE

Nodes = frozenset[Node]
_NONE: Nodes = frozenset()
_KEEP_ORDER = (ops.wrap_index, REARRANGE, BROADCAST, LABEL)
_MOST_DDOF = 2


class _Flow(NamedTuple):
    """What a tensor is made of."""

    rows: Nodes = _NONE
    """The changed tensors whose rows it still has."""
    summarised: Nodes = _NONE
    """Those of which it is a statistic, and nothing else."""
    waiting: Nodes = _NONE
    """The statistics in it that have yet to meet rows."""
    meetings: Nodes = _NONE
    """Where some have, with a result that is not yet known to be used."""
    is_fixed: bool = False
    """Whether it depends on lengths and on unchanged data alone."""
    has_unknown: bool = False
    is_volatile: bool = False
    """Whether it depends on an array for which the fit's values do not count."""


def _union(sets: Iterator[Nodes]) -> Nodes:
    return functools.reduce(lambda a, b: a | b if a and b else a or b, sets, _NONE)


class _Search:
    """Follows rows and statistics through a model's expressions, inputs first."""

    def __init__(self, fitted: Fitted, sources: Collection[Node], volatile: Collection[Node]):
        self._fitted, self._sources, self._volatile = fitted, sources, volatile
        self._changed = {fitted.model.written[name].node for name in fitted.changed}
        self.flows: dict[Node, _Flow] = {}
        self.met: dict[Node, Nodes] = {}
        self.used: set[Node] = set()
        self._totals: dict[Node, tuple[Node, Nodes]] = {}
        self._sorted: set[Node] = set()

    def is_leaf(self, node: Node) -> bool:
        is_given = node.op is VARIABLE or isinstance(node.attr, Kept)
        return is_given or node in self._sources or node in self._volatile

    def visit(self, node: Node) -> None:
        self.flows[node] = self._leaf(node) if self.is_leaf(node) else self._inner(node)

    def _leaf(self, node: Node) -> _Flow:
        has_unknown = any(x.attr.value is None for x in variables_of([node]))
        is_source = node in self._sources
        is_plain = not (has_unknown or is_source or node in self._changed or node in self._volatile)
        return _Flow(
            rows=frozenset([node]) if is_source else _NONE,
            is_fixed=is_plain,
            has_unknown=has_unknown,
            is_volatile=bool(node.ndim) and node in self._volatile,
        )

    def _inner(self, node: Node) -> _Flow:
        if node.op is ARANGE and self._fitted.match(node.shape[0]).lengths[0] != current(
            node.shape[0]
        ):
            return _Flow(rows=frozenset([node]))
        inputs = [self.flows[x] for x in node.inputs]
        flow = _Flow(
            rows=_union(x.rows for x in inputs) if node.ndim or node.loops else _NONE,
            waiting=_union(x.waiting for x in inputs),
            meetings=_union(x.meetings for x in inputs),
            is_fixed=all(x.is_fixed for x in inputs) and not node.loops,
            has_unknown=any(x.has_unknown for x in inputs),
            is_volatile=any(x.is_volatile for x in inputs),
        )
        if flow.is_fixed:
            return flow
        if node.op is STOP_GRADIENT:  # a shift that cancels, as in `softmax`
            return flow._replace(waiting=_NONE)
        self._note_order(node)
        if self._takes_rows(node):
            flow = flow._replace(rows=_NONE, waiting=_NONE, meetings=_NONE)
        if (summarised := self._summarised(node, inputs)) and not (node.loops or flow.is_volatile):
            waiting = frozenset([node])
            return flow._replace(rows=_NONE, summarised=summarised, waiting=waiting)
        combines = isinstance(node.op, ops.Elementwise) or node.op in (SEARCH, MATMUL)
        if flow.has_unknown:
            of_data = frozenset([x for x in flow.meetings if not self.flows[x].has_unknown])
            self.used |= of_data
            flow = flow._replace(meetings=flow.meetings - of_data)
        if not (flow.rows and flow.waiting and combines) or node.op is ops.wrap_index:
            return flow
        met = frozenset(
            [
                x
                for x in flow.waiting
                if not flow.has_unknown or self.flows[x].summarised & flow.rows
            ]
        )
        if not met:
            return flow
        self.met[node] = met
        if node.op in (ops.equal, ops.not_equal):  # It finds a row, as in `argmax`.
            return flow._replace(waiting=flow.waiting - met, is_volatile=True)
        return flow._replace(waiting=flow.waiting - met, meetings=flow.meetings | {node})

    def _note_order(self, node: Node) -> None:
        carriers = node.inputs[1:] if node.op is GATHER else node.inputs[:1]
        is_carried = node.op in (*_KEEP_ORDER, GATHER) and not self._sorted.isdisjoint(carriers)
        if node.op is ARGSORT or is_carried:
            self._sorted.add(node)

    def _takes_rows(self, node: Node) -> bool:
        """Whether it reduces its input over rows, or picks some of them in sorted order."""
        x = node.inputs[0] if node.inputs else node
        if isinstance(node.op, Reduction):
            axes = node.attr
        elif x in self._sorted and all(self.flows[y].is_fixed for y in node.inputs[1:]):
            if node.op is SLICE and isinstance(node.shape[node.attr[0]], int):
                axes = node.attr[:1]
            elif node.op is GATHER and all(isinstance(n, int) for n in node.inputs[1].shape):
                axes = (node.attr,)
            else:
                return False
        else:
            return False
        if not self.flows[x].rows:
            return False
        if len(axes) == x.ndim:
            return True
        matches = [self._fitted.match(n) for n in x.shape]
        rows = [axis for axis, match in enumerate(matches) if not match.is_same]
        if all(old == new for old, new in (match.lengths for match in matches)):
            outcomes = self._fitted.row_lengths
            rows.append(next((k for k, m in enumerate(matches) if m.lengths in outcomes), 0))
        kept = [matches[axis] for axis in rows if axis not in axes]
        return len(kept) < len(rows) and not any(m.is_same or m.only_counts for m in kept)

    def _summarised(self, node: Node, inputs: Sequence[_Flow]) -> Nodes:
        if self._takes_rows(node):
            if node.op is SUM:
                self._totals[node] = node, inputs[0].rows
            is_statistic = node.op in (MAX, MIN, SLICE, GATHER)
            return inputs[0].rows if is_statistic else _NONE
        if node.inputs and node.inputs[0] in self._totals:
            total, rows = self._totals[node.inputs[0]]
            if node.op is ops.divide and self._counts(node.inputs[1], total):
                return rows
            if node.op in (REARRANGE, LABEL, to_float):
                self._totals[node] = total, rows
        if all(x.summarised or x.is_fixed for x in inputs):
            return _union(x.summarised for x in inputs)
        return _NONE

    def _counts(self, divisor: Node, total: Node) -> bool:
        """Whether dividing a total by this makes it a mean, plain or weighted."""
        if divisor in self._totals:
            return True
        flow, lengths = self.flows[divisor], [total.inputs[0].shape[k] for k in total.attr]
        if divisor.ndim or divisor.loops or flow.has_unknown or flow.summarised:
            return False
        count = math.prod([self._fitted.match(n).fitted_length for n in lengths])
        is_written_out = divisor.is_data and any(isinstance(n, Node) for n in lengths)
        number = known_value(self._fitted.then(divisor))
        return number is not None and 0 <= count - number <= (0 if is_written_out else _MOST_DDOF)

    def statistics_in(self, nodes: Collection[Node]) -> set[Node]:
        def is_other(x: Node) -> bool:
            return not self.flows[x].summarised

        return {x for x in toposort(nodes, is_other) if not is_other(x)}


def _with_components(tensors: list[Node]) -> list[Node]:
    """Add the parameters of the `.dist()` leaves among them."""
    leaves = [x for x in reached(tensors, is_named) if is_random(x) and x.name is None]
    return tensors + [x for leaf in leaves for x in distribution_of(leaf).operands]


def _statistics(fitted: Fitted, search: _Search) -> set[Node]:
    """Find the statistics that standardise, that describe observations, or that set a prior."""
    entries = fitted.model.written.values()
    labels = [e.node for e in entries if isinstance(e, Computed | Factor)]
    named = [*labels, *[label.inputs[0] for label in labels]]
    observations = [e.observations for e in fitted.observed]
    outcomes = [x for e in fitted.observed for x in e.distribution.operands]
    priors = [x for e in entries if isinstance(e, Free) for x in e.distribution.operands]
    outcomes, priors = _with_components(outcomes), _with_components(priors)
    roots = [*_with_components(named), *observations, *outcomes, *priors]
    nodes, flows = toposort(roots, search.is_leaf), search.flows
    for node in nodes:
        search.visit(node)
    search.used.update(*[flows[x].meetings for x in roots])
    found = [x for meeting in search.used for x in search.met[meeting]]
    seen, predictors = set(variables_of(observations)), set(variables_of(outcomes))
    found += [x for x in nodes if flows[x].summarised and flows[x].summarised <= seen]
    for root in priors:
        of_data = [x for x in flows[root].waiting if not flows[x].has_unknown]
        is_setting = not flows[root].has_unknown
        found += [x for x in of_data if is_setting or flows[x].summarised <= predictors]
    lengths = toposort({n for x in nodes for n in x.shape if isinstance(n, Node)})
    marked = {x for x in nodes if isinstance(x.attr, Kept)}
    return search.statistics_in(found).difference(lengths) | marked


def _warn_if_unrecorded(fitted: Fitted, node: Node) -> None:
    names = {x.name for x in variables_of([node])} & fitted.changed
    if lacking := sorted(map(str, names - fitted.data.keys() - fitted.intervened)):
        warnings.warn(
            f"the result has no data named {lacking}, so a spline's knots come from the present "
            "values: coefficients that were fitted to others do not suit them",
            stacklevel=user_stacklevel(),
        )


def keep_statistics(
    fitted: Fitted, now: Rewriter, predictors: Collection[str], volatile: Collection[str]
) -> None:
    """Make `now` put in the fit's centres and scales of changed data, and of the `predictors`.

    Those of `volatile` variables are computed anew.
    """
    written = fitted.model.written
    intervened = {
        k for k in fitted.intervened if fitted.was_data(written[k]) or fitted.is_by_row(written[k])
    }
    sources = {*predictors, *intervened, *(fitted.changed & fitted.data.keys())}
    others = [written[k].node for k in {*volatile, *fitted.intervened, *fitted.changed} - sources]
    for node in others:
        fitted.then.deferred[node] = functools.partial(now, node)
    search = _Search(
        fitted, {written[k].node for k in sources if written[k].node.ndim}, set(others)
    )
    statistics = _statistics(fitted, search)

    def rebuilt(node: Node) -> Node:
        """Compute it from the rows of now."""
        inputs = [rebuilt(x) if search.flows[x].summarised else now(x) for x in node.inputs]
        return node.with_inputs(inputs)

    def as_fitted(node: Node) -> Node:
        if isinstance(node.attr, Kept):
            _warn_if_unrecorded(fitted, node)
        value = fitted.then(node)
        matches = [
            fitted.match(n, None, old)
            for n, old in zip(node.shape, value.static_shape, strict=True)
        ]
        value, known = moved(value, matches), known_in(matches)
        return value if known.all() else ops.where(constant(known), value, rebuilt(node))

    for node in statistics:
        now.deferred.setdefault(node, functools.partial(as_fitted, node))
    # The mean inside a variance that is only reported is that of its own rows.
    for meeting in search.met.keys() - search.used:
        now.deferred.setdefault(meeting, functools.partial(rebuilt, meeting))
