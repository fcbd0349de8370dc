"""Checks of the data that a variable uses: its observations and its predictors."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from ppl.definition import imputation
from ppl.definition.edges import check_edges
from ppl.definition.entries import Entry, Factor, Observed, Random
from ppl.definition.weights import check_weights, or_dropped
from ppl.distributions.base import Distribution
from ppl.distributions.compound import interval
from ppl.distributions.domains import TRUE, Component, Range, first_failure
from ppl.distributions.leaves import Rewriter, distribution_of, is_known
from ppl.distributions.shapes import fits, now
from ppl_core import ops
from ppl_core.graph.evaluate import ask
from ppl_core.graph.node import FLOAT, Node, ShapeError
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import toposort, variables_of
from ppl_core.ops.markers import MINIBATCH
from ppl_core.ops.reduction import Reduction


def _parameters(distribution: Distribution) -> Iterator[tuple[str, Node, bool]]:
    """Go through its tensors and those of its components, and say which must be finite."""
    for name, x in distribution.params.items():
        domain = distribution.parameters[name]
        if isinstance(domain, Component):
            yield from _parameters(distribution_of(x))
        else:
            yield name, x, not domain.allows_infinity


class DataChecker:
    """Checks variables under the current data, and each shared subexpression only once."""

    def __init__(self, specialise: Rewriter | None = None) -> None:
        self._specialise = specialise or Rewriter(specialise=True)
        self._seen: set[tuple[Node, bool]] = set()
        self._unbatched: set[Node] = set()

    def check(self, entry: Entry, may_be_placeholders: bool = True) -> None:
        if isinstance(entry, Observed):
            check_observations(entry, may_be_placeholders)
            imputation.split(entry)  # which refuses what cannot be imputed
        self.check_predictors(entry)

    def check_predictors(self, entry: Entry) -> None:
        if isinstance(entry, Random):
            for name, x, must_be_finite in _parameters(entry.distribution):
                self._search(x, f"`{name}`", must_be_finite)
        elif isinstance(entry, Factor):
            self._search(entry.node, "it", must_be_finite=False)
            self._refuse_minibatches(entry.node)

    def _refuse_minibatches(self, potential: Node) -> None:
        """PyMC's users scale such a term up by hand, and here it has all the rows already."""
        nodes = toposort([potential], self._unbatched.__contains__)
        if any(x.op is MINIBATCH for x in nodes):
            raise NotImplementedError(
                "a `Potential` cannot use a `Minibatch`: give it the whole arrays, or write it as "
                "a `CustomDist` with `observed=`. Do not scale either one"
            )
        self._unbatched.update(nodes)

    def _search(self, root: Node, subject: str, must_be_finite: bool) -> None:
        """Find a NaN, or an infinity that can only do harm: `exp(a + log(0))` is a fair zero."""
        stack = [(root, must_be_finite)]
        while stack:
            item = stack.pop()
            node, must_be_finite = item
            if node.dtype != FLOAT or item in self._seen:
                continue
            self._seen.add(item)
            known = self._specialise(node) if not node.loops else node
            if known.is_data and not node.op.copies:
                ask(functools.partial(self._require, node, subject, must_be_finite), known)
            elif node.op is not VARIABLE and not (node.op.masks or node.op is ops.mul0):
                is_sum = node.op.linear and isinstance(node.op, ops.Elementwise | Reduction)
                strict = node.op.bilinear or (must_be_finite and (is_sum or node.op.copies))
                stack.extend((x, strict) for x in node.inputs)

    @staticmethod
    def _require(node: Node, subject: str, must_be_finite: bool, array: np.ndarray) -> None:
        usable = np.isfinite(array) if must_be_finite else ~np.isnan(array)
        if not usable.all():
            names = [repr(x.name) for x in variables_of([node]) if x.dtype == FLOAT]
            source = f"the data {', '.join(names)}" if names else "a predictor"
            raise ValueError(
                f"{subject} depends on {source}, which has {first_failure(usable, array)}: "
                "drop or fill that row, or model the predictor as an observed variable"
            )


def check_observed_shape(entry: Observed) -> None:
    distribution = entry.distribution
    own, observed = now(distribution.shape), now(entry.observations.shape)
    if not fits(distribution.implied_shape(), distribution.batch_shape):
        own = now(distribution.implied_shape() + distribution.event_shape)
    if own != observed:
        raise ShapeError(
            f"it has shape {own}, but its observations have shape {observed}; "
            "a fit needs predictors and observations of the same rows"
        )


def check_observations(entry: Observed, may_be_placeholders: bool = False) -> None:
    """Raise unless the observations have the variable's shape and lie in its support."""
    if entry.bounds is not None:
        entry.bounds.check_shapes()
    check_observed_shape(entry)
    check_weights(entry)
    values, distribution = entry.observations, entry.distribution
    if not is_known(values):
        return
    if entry.bounds is not None:
        ends = entry.bounds.ends()
        for rule, holds in interval.requirements(distribution, entry.bounds):
            if is_known(holds):
                ask(functools.partial(_require_of_bounds, rule), or_dropped(entry, holds), *ends)
    check_edges(entry, may_be_placeholders)
    if entry.bounds is not None:
        return

    def require(condition: Node, what: str) -> None:
        # One bound may be known while the other is a parameter.
        if condition is not TRUE and is_known(condition):
            ask(functools.partial(_require_of_seen, what), or_dropped(entry, condition), values)

    support = distribution.support_of_observations()
    if not support.allows_infinity and values.dtype == FLOAT:
        require(abs(values) < np.inf, "finite")
    if distribution.is_discrete and values.dtype == FLOAT:
        require(ops.equal(values, ops.floor(values)) & (abs(values) < 2.0**63), "a whole number")
    for part in support.sides() if isinstance(support, Range) else [support]:
        require(part.contains(values), support.description)


def _require_of_bounds(rule: str, holds: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    if not holds.all():
        found = first_failure(holds, np.stack([lower, upper], -1), 1)
        raise ValueError(f"{rule}, but the bounds are {found}")


def _require_of_seen(what: str, holds: np.ndarray, array: np.ndarray) -> None:
    if holds.all():
        return
    ndim = array.ndim - holds.ndim
    holds = holds | np.isnan(array).any(tuple(range(array.ndim - ndim, array.ndim)))
    if not holds.all():
        found = first_failure(holds, array, ndim)
        raise ValueError(f"an observation must be {what}, not {found}")
