"""Which cases of a fitted variable have other parameters now, so that their draws do not apply."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NoReturn

import numpy as np

from ppl.definition.ancestry import is_named, named_in, parents, sources_in
from ppl.definition.entries import Computed, Free, Random
from ppl.distributions.base import Distribution
from ppl.distributions.domains import Component
from ppl.distributions.fitted import AsFitted
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import Rewriter, distribution_of, known_value, random_leaves, reached
from ppl.prediction.fitted import Fitted
from ppl.prediction.matching import Match, known_in
from ppl_core.graph.node import Node
from ppl_core.graph.variables import VARIABLE

Refusals = dict[str, Callable[[], NoReturn]]
_PROBES = 32
_ROUNDING = 1e-9


def refuse_other_kernel(data: Collection[str]) -> NoReturn:
    raise ValueError(
        f"a covariance depends on {sorted(data)}, which changed since the fit, so the fitted "
        "values do not apply: keep that data and its labels, and put the new rows after them, "
        "or use `ppl.gp` and its `conditional`"
    )


def _refuse_other_inputs(data: Collection[str], advice: str) -> NoReturn:
    raise ValueError(f"{sorted(data)} changed since the fit, but {advice}")


def refuse_other_inputs(fitted: Fitted, now: Rewriter, redrawn: Collection[str] = ()) -> Refusals:
    """Make `now` refuse what must stay as it was fitted, unless its unknowns are `redrawn`.

    The free variables whose draws it outdates are returned, each with its refusal.
    """
    model, exempt = fitted.model, set()
    refusals: Refusals = {}
    changed = fitted.intervened | (fitted.changed & fitted.data.keys())
    for name, entry in model.written.items() if changed else ():
        if not isinstance(entry, Random | Computed):
            continue
        roots = entry.distribution.operands if isinstance(entry, Random) else [entry.expression]
        for node in reached(roots, is_named):
            if isinstance(node.attr, AsFitted) and (
                data := sources_in(model, named_in([node])) & changed
            ):
                unknowns = parents(model)[name] if isinstance(entry, Computed) else [name]
                if any(k in redrawn and isinstance(model.written[k], Free) for k in unknowns):
                    exempt.add(node)
                elif node not in exempt:
                    refusal = functools.partial(_refuse_other_inputs, data, node.attr.advice)
                    now.deferred[node] = refusals[name] = refusal
    return refusals


def _parameters(distribution: Distribution, extra: int = 0) -> Iterator[tuple[Node, int]]:
    """Go through the parameters, those of components too, with their numbers of core axes."""
    for name, x in distribution.params.items():
        domain = distribution.parameters[name]
        if isinstance(domain, Component):
            yield from _parameters(distribution_of(x), extra + domain.ndim)
        elif all(leaf.name for leaf in random_leaves([x])):
            yield x, min(x.ndim, extra + distribution.core_ndim(name))


def _differences(
    old: np.ndarray, new: np.ndarray, core: int, batch: Sequence[Match], event: Sequence[Match]
) -> np.ndarray:
    """Compare stacks of a parameter where both have values, and tell which cases differ."""
    count = new.ndim - 1 - core
    matches = []
    for axis, lengths in enumerate(zip(old.shape[1:], new.shape[1:], strict=True)):
        choices = event if axis >= count else batch[len(batch) - count + axis :][:1]
        alike = [match for match in choices if match.lengths == lengths]
        matches.append(alike[0] if alike else Match.by_position(*lengths))
        old = old.take(matches[-1].places.clip(0), axis + 1)
    differs = ~np.isclose(
        old,
        new,
        _ROUNDING,
        _ROUNDING * np.abs(old[np.isfinite(old)]).max(initial=0),
        equal_nan=True,
    ).all(0) & known_in(matches)
    return differs.any(tuple(range(count, differs.ndim)))


def stale_cases(
    entry: Random, matches: Sequence[Match], causes: Collection[str], fitted: Fitted, now: Rewriter
) -> np.ndarray:
    """Mark the cases whose parameters have changed through `causes`: data, or redrawn parents.

    Data that is a parameter by itself sets a prior and leaves the fit alone, unless it is by row.
    """
    distribution, model = entry.distribution, fitted.model
    batch, event = (
        matches[: len(distribution.batch_shape)],
        matches[len(distribution.batch_shape) :],
    )
    stale = np.zeros([len(match.places) for match in batch], bool)
    if not known_in(batch).any():
        return stale
    is_by_row = any(match.lengths in fitted.row_lengths for match in matches)
    for x, core in _parameters(distribution):
        found = sources_in(model, named_in([x])).intersection(causes)
        is_kernel = core == x.ndim == 2 and bool(event) and x.op is not VARIABLE
        if not found or not (known_value(x) is None or is_kernel or (is_by_row and x.ndim)):
            continue
        if not entry.node.ndim:
            return ~stale
        probe = ForwardSampler([fitted.then(x), now(x)], fitted.is_stand_in, now)
        count = min(_PROBES, fitted.draws.count)
        old, new = probe(count, np.random.default_rng(0), fitted.stacks(probe.given, count))
        differs = _differences(old, new, core, batch, event)
        if differs.any() and is_kernel and (data := found & fitted.changed):
            refuse_other_kernel(data)
        stale |= differs
    return stale & known_in(batch)
