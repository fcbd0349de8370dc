"""Posteriors at odds with their priors: far out in a tail, or piled against a bound."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ppl import distributions
from ppl.diagnosis import plots
from ppl.diagnosis.evidence import Evidence, pooled
from ppl.diagnosis.report import Finding, finding
from ppl.distributions import density
from ppl.distributions.leaves import distribution_of
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.tensor import as_tensor

_DRAWS = 25
_FAR = 4.0
"""In deviations of a normal prior, for a lone element."""
_FAR_IF_HEAVY = 1e-3
"""The prior's mass beyond. A heavy tail has a low density long before it has so little."""
_NEAREST_MASS = 0.15
_AT_THE_BOUND = 0.25
"""The distance of the nearest tenth over that of half: 0.15 if exponential, 0.19 if half-normal."""


class _Prior:
    """A variable's prior, at some draws of itself and of its parents."""

    def __init__(self, evidence: Evidence, name: str) -> None:
        self._evidence, self._leaves = evidence, dict[str, Node]()
        self.value = self._leaf(name)
        self.rv = self._rebuilt(evidence.priors[name], shape=self.value.static_shape)

    def _leaf(self, name: str) -> Node:
        shape = self._evidence.posterior[name].transpose("chain", "draw", ...).shape[2:]
        return self._leaves.setdefault(name, variable(None, shape))

    def _rebuilt(self, prior: Mapping[str, Any], **shape: Any) -> Node:
        params = {}
        for name, x in prior["params"].items():
            if not isinstance(x, dict):
                params[name] = as_tensor(np.array(x, float))
            else:
                params[name] = self._leaf(x["variable"]) if "variable" in x else self._rebuilt(x)
        rv: Node = getattr(distributions, prior["family"]).dist(**params, **shape)
        return rv

    def median(self, x: Node) -> np.ndarray:
        evidence, evaluate = self._evidence, Evaluator([x], list(self._leaves.values()))
        arrays = [
            evidence.posterior[k].transpose("chain", "draw", ...).values for k in self._leaves
        ]
        places = np.linspace(0, evidence.count - 1, _DRAWS).astype(int)
        points = ([a[divmod(place, evidence.length)] for a in arrays] for place in places)
        return np.asarray(np.median([evaluate(*point)[0] for point in points], axis=0))

    def deviations(self) -> np.ndarray:
        """How many deviations out a normal is as low as the prior is at each event, if far."""
        from scipy import special, stats

        rv, event = self.rv, distribution_of(self.rv).event_shape
        drop = self.median(
            density.logp(rv, density.support_point(rv)) - density.logp(rv, self.value)
        )
        drop = np.nan_to_num(drop, posinf=0).clip(0)
        size = self.value.static_size // drop.size
        log_tail = stats.chi2.logsf(2 * drop, size)
        far = -special.ndtri_exp(log_tail - np.log(2))
        far = np.where(np.isfinite(far), far, np.sqrt(2 * drop))
        is_far = log_tail + np.log(drop.size) < stats.chi2.logsf(_FAR**2, 1)
        if is_far.any() and not event:
            with contextlib.suppress(NotImplementedError):
                tails = [self.median(f(rv, self.value)) for f in (density.logcdf, density.logccdf)]
                is_far &= np.exp(np.minimum(*tails)) * drop.size < _FAR_IF_HEAVY
        return np.where(is_far, far, 0)

    def mass_within(self, bound: np.ndarray, ends: list[np.ndarray]) -> np.ndarray:
        """Return the prior's share that is nearer to a bound than the typical draw is."""
        at, edge, low, high = (
            self.median(density.logcdf(self.rv, x)) for x in (self.value, bound, *ends)
        )
        return np.asarray(np.abs(np.exp(at) - np.exp(edge)) / (np.exp(high) - np.exp(low)))


def _prior_of(evidence: Evidence, name: str) -> _Prior | None:
    try:
        return _Prior(evidence, name)
    except (KeyError, TypeError, ValueError, AttributeError):  # a parent or a family is not known
        return None


def _piled(evidence: Evidence, name: str, prior: _Prior | None) -> Iterator[tuple[int, str, float]]:
    """Yield the columns whose draws are densest at a bound, with its side and value."""
    record, columns = evidence.priors[name], evidence.columns.of(name)
    sides = {"lower": -np.inf, "upper": np.inf}
    ends = [np.array(record.get(side, end), float) for side, end in sides.items()]
    for side, bound, other in zip(sides, ends, ends[::-1], strict=True):
        if not np.isfinite(bound).any():
            continue
        distances = np.abs(pooled(evidence.draws[..., columns]) - bound)
        tenth, half = np.quantile(distances, [0.1, 0.5], axis=0)
        is_piled = np.isfinite(bound) & (tenth <= _AT_THE_BOUND * half)
        if not is_piled.any():
            continue
        share = np.where(np.isfinite(other), half / np.abs(other - bound), np.inf)
        if evidence.has_flat_prior(columns.flat[0]):
            share = np.zeros(columns.shape)
        elif prior is not None:
            with contextlib.suppress(NotImplementedError):
                share = prior.mass_within(bound, ends)
        # The least of many sorted values lies near the bound by itself.
        is_piled &= share < _NEAREST_MASS / (columns.size if record.get("is_ordered") else 1)
        for column, value in zip(
            columns[is_piled], np.broadcast_to(bound, columns.shape)[is_piled], strict=True
        ):
            yield int(column), side, float(value)


def conflicts(evidence: Evidence) -> Iterator[Finding]:
    piled: list[tuple[int, str, float]] = []
    far = np.zeros(len(evidence.columns))
    for name in evidence.columns.arrays:
        if name not in evidence.priors or not (columns := evidence.columns.of(name)).size:
            continue
        prior = _prior_of(evidence, name)
        with contextlib.suppress(ValueError):  # the user has cut the variable since
            piled += _piled(evidence, name, prior)
        if prior is not None:
            events = prior.deviations()
            far[columns] = events.reshape(events.shape + (1,) * (columns.ndim - events.ndim))
    if piled:
        yield _at_bound(evidence, piled)
    if far.any():
        yield _far_out(evidence, far)


def _at_bound(evidence: Evidence, piled: list[tuple[int, str, float]]) -> Finding:
    (first, side, bound), columns = piled[0], [column for column, _, _ in piled]
    half = np.median(np.abs(evidence.draws[..., first] - bound))
    message = (
        f"The draws of {evidence.quoted([first])} pile up against its prior's {side} bound, "
        f"{bound:g}: half of them lie within {half:.2g} of it."
        + (f" So it is with {evidence.quoted(columns[1:])}." if piled[1:] else "")
        + " The data would allow values beyond, so the bound decides the estimate."
    )
    advice = (
        "Unless values beyond the bound are impossible, move it, or use a prior that has none. "
        "Check the units of the data too."
    )
    panel = plots.histogram(evidence, first)
    return finding(evidence, "prior_bound", columns, message, advice, panel, bound=bound)


def _far_out(evidence: Evidence, far: np.ndarray) -> Finding:
    columns = np.argsort(-far, kind="stable")[: np.count_nonzero(far)]
    first = columns[0]
    message = (
        f"{evidence.quoted([first])} is near {np.median(evidence.draws[..., first]):.3g}, far out "
        f"in its {evidence.family(first)} prior: as unlikely there as {far[first]:,.0f} standard "
        "deviations are under a normal one."
        + (f" So it is with {evidence.quoted(columns[1:])}." if columns[1:].size else "")
        + " The prior and the data disagree, and the fit may be a compromise that suits neither."
    )
    advice = "Check the units of the data, and widen or move the prior, or scale the data."
    panel = plots.histogram(evidence, first)
    return finding(
        evidence, "prior_conflict", columns, message, advice, panel, deviations=far[first]
    )
