"""Where trajectories diverge, and the funnels that make them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl.diagnosis import plots
from ppl.diagnosis.evidence import Evidence, in_words, normal_scores, pooled
from ppl.diagnosis.report import Finding, finding
from ppl.sampling.convergence import cause_in_words

_NEGLIGIBLE_SHARE = 0.0025
_FALSE_ALARM_RATE = 0.001
_FUNNEL_CORRELATION = 0.5
_FUNNEL_RATIO = 3.0
"""Of the spread in the widest tenth of the draws to that in the narrowest."""
_MOST_FUNNELS = 3
_RUNS, _RUN_LENGTH = 16, 32
_AT_THE_NECK = 2.0
_LAGGING = 0.15
"""Of ESS to draws."""
_TELLING_EXCESS = 0.2
_ABRUPT = 0.45
"""The last 2% of draws reach this part of the 8% before: a wall gives 0.25, a normal about 2."""
_FEWEST_FOR_A_WALL = 400
_BOUNDED_PRIORS = {
    *("Uniform", "Truncated", "TruncatedNormal", "Triangular"),
    *("Pareto", "VonMises", "Interpolated"),
}


class _Funnel(NamedTuple):
    scale: int
    sign: int
    """1 if the neck is at low values of the scale."""
    ratio: float
    members: np.ndarray


def _sample_of(columns: np.ndarray) -> np.ndarray:
    """Return runs of neighbours from all over a long variable, which show its spread as well."""
    if len(columns) <= _RUNS * _RUN_LENGTH:
        return columns
    starts = np.linspace(0, len(columns) - _RUN_LENGTH, _RUNS).astype(int)
    return columns[(starts[:, None] + np.arange(_RUN_LENGTH)).ravel()]


class Curvature:
    """Compares divergent draws with the others, by their ranks in each column."""

    def __init__(self, evidence: Evidence) -> None:
        from scipy.special import ndtri

        self._evidence = evidence
        self._table = pooled(evidence.draws)
        self._scores = normal_scores(self._table)
        self._scores[:, ~evidence.is_continuous] = 0
        self._diverging = evidence.diverging.ravel()
        self.divergences = evidence.divergences
        # A chain that diverges again and again from one point is one piece of evidence.
        moved = np.r_[True, (np.diff(self._table[self._diverging], axis=0) != 0).any(axis=1)]
        scores = self._scores[self._diverging][moved[: self._diverging.sum()]]
        self._z = scores.sum(axis=0) / max(len(scores), 1) ** 0.5
        self._significant = -ndtri(_FALSE_ALARM_RATE / 2 / len(self._z))
        self.is_negligible = self.divergences <= _NEGLIGIBLE_SHARE * evidence.count

    def _log_spreads(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield a variable's columns, and for each draw a measure of how far out they are."""
        evidence = self._evidence
        for name in evidence.columns.arrays:
            columns = evidence.columns.of(name).ravel()
            if not (columns := columns[evidence.is_continuous[columns]]).size:
                continue
            table = pooled(evidence.unconstrained[..., _sample_of(columns)])
            distances = [table - np.median(table, axis=0)]
            if len(columns) > 2:  # around their common mean, or their neighbours in a series
                distances += [table - table.mean(axis=1, keepdims=True), np.diff(table, axis=1)]
            for distance in map(np.abs, distances):
                yield columns, np.log(distance + 1e-9 * distance.mean() + 1e-300).mean(axis=1)

    def _funnels(self) -> list[_Funnel]:
        by_scale: dict[int, _Funnel] = {}
        tenth = len(self._table) // 10
        for columns, spread in self._log_spreads():
            correlation = normal_scores(spread[:, None])[:, 0] @ self._scores / len(spread)
            correlation[columns] = 0
            scale = int(np.argmax(np.abs(correlation)))
            sign = 1 if correlation[scale] > 0 else -1
            ordered = spread[np.argsort(sign * self._scores[:, scale])]
            ratio = np.exp(np.median(ordered[-tenth:]) - np.median(ordered[:tenth]))
            if abs(correlation[scale]) > _FUNNEL_CORRELATION and ratio > _FUNNEL_RATIO:
                if known := by_scale.get(scale):
                    columns, ratio = np.union1d(known.members, columns), max(ratio, known.ratio)
                by_scale[scale] = _Funnel(scale, sign, ratio, columns)
        return sorted(by_scale.values(), key=lambda funnel: -funnel.ratio)

    def _tail(self, column: int, sign: int) -> tuple[float, str]:
        """Find the tail most over-represented among divergences: by how much, and in words."""
        values = sign * self._table[:, column]
        edges = np.sort(values[self._diverging])
        shares = np.searchsorted(edges, edges, "right") / len(edges)
        usual = np.searchsorted(np.sort(values), edges, "right") / len(values)
        best = np.argmax(shares - usual)
        return shares[best] - usual[best], (
            f"{round(shares[best] * len(edges)):,} of the {len(edges):,} divergences have "
            f"{self._evidence.quoted([column])} {'below' if sign > 0 else 'above'} "
            f"{sign * edges[best]:.3g}, against {usual[best]:.0%} of all draws."
        )

    def _walls(self) -> Iterator[tuple[int, str]]:
        """Yield the columns whose draws end abruptly, although their prior does not."""
        evidence = self._evidence
        for column in np.flatnonzero(evidence.is_continuous).tolist():
            if evidence.family(column) in _BOUNDED_PRIORS:
                continue
            distinct = np.unique(evidence.unconstrained[..., column])
            if len(distinct) < _FEWEST_FOR_A_WALL:
                continue
            places = np.array([0.9, 0.98, 1]) * (len(distinct) - 1)
            for sign, side in ((1, "above"), (-1, "below")):
                values = sign * distinct[::sign]
                inner, outer, end = np.interp(places, np.arange(len(values)), values)
                if end - outer < _ABRUPT * (outer - inner):
                    limit = sign * (sign * self._table[:, column]).max()
                    quoted = evidence.quoted([column])
                    yield (
                        column,
                        f"The draws of {quoted} end abruptly, with none {side} {limit:.3g}.",
                    )

    def funnels(self) -> Iterator[Finding]:
        """Report those that trouble the sampler. One that it has mastered is no fault."""
        evidence = self._evidence
        for scale, sign, ratio, members in self._funnels()[:_MOST_FUNNELS]:
            gathers = -sign * self._z[scale] > _AT_THE_NECK
            lags = evidence.ess[scale] < _LAGGING * evidence.count
            if not (evidence.is_slow[scale] or lags or (gathers and not self.is_negligible)):
                continue
            names = dict.fromkeys(map(evidence.columns.variable, members))
            named, quoted = in_words([f"`{name}`" for name in names]), evidence.quoted([scale])
            message = (
                f"{quoted} sets the spread of {named}, which is {ratio:,.0f} times narrower where "
                f"{quoted} is {'low' if sign > 0 else 'high'} than at the other end. No one step "
                "size suits both, so the chains may miss the narrow end, which biases the fit."
            )
            if gathers:
                message += f" {self._tail(scale, sign)[1]}"
            message += f" The ESS of {quoted} is {evidence.ess[scale]:,.0f}."
            advice = (
                f"Leave `reparameterize` on, or write {named} non-centred yourself, as location + "
                'scale * `ppl.Normal("z", 0, 1)`. Otherwise give the scale a prior that keeps it '
                "off 0. `target_accept=0.95` helps a little."
            )
            if sign < 0 and np.isfinite(evidence.prior_deviation(members[0])):
                advice = (
                    f"{named} looks non-centred, which suits weak data, but these data pin down "
                    f"its product with {quoted}. Leave `reparameterize` on, or write it centred."
                )
            panel = plots.pair(evidence, scale, members[0])
            figures = {"spread_ratio": ratio, "divergences": self.divergences}
            yield finding(evidence, "funnel", [scale, *members], message, advice, panel, **figures)

    def other_divergences(self) -> Iterator[Finding]:
        evidence, strength = self._evidence, np.abs(self._z)
        places = dict(self._walls())
        for column in np.argsort(-strength, kind="stable"):
            if strength[column] > max(self._significant, strength.max() / 2):
                excess, words = self._tail(column, -1 if self._z[column] > 0 else 1)
                if excess > _TELLING_EXCESS:
                    places.setdefault(column, words)
        columns = list(places)
        message = (
            f"{self.divergences:,} of {evidence.count:,} trajectories met curvature that the step "
            "size could not follow, or an edge of the density, so the fit may be biased. "
        )
        advice = "Raise `target_accept` to 0.95 or 0.99."
        panel = None
        if columns:
            message += " ".join(places[column] for column in columns[:2])
            if columns[2:]:
                message += f" Also involved: {evidence.quoted(columns[2:])}."
            advice += (
                f" If they stay, look at how {evidence.quoted(columns[:1])} enters the model: "
                "replace a hard limit or a `switch` by a bounded prior or a smooth function, or "
                "tighten a prior that lets it go to extremes."
            )
            panel = plots.histogram(evidence, columns[0])
        else:
            message += "They do not gather at high or low values of any one variable."
        yield finding(
            evidence, "divergences", columns, message, advice, panel, divergences=self.divergences
        )


def left_domains(evidence: Evidence) -> Iterator[Finding]:
    """Report the parameters that `sample` found outside their domains where trajectories ended."""
    for cause in evidence.left_domains:
        known = [name for name in cause["unknowns"] if name in evidence.columns.arrays]
        columns = [column for name in known for column in evidence.columns.of(name).flat]
        what = cause_in_words(cause, in_words([f"`{name}`" for name in cause["unknowns"]]))
        message = (
            f"In `{cause['variable']}`, {what} in "
            f"about {cause['exits']:,} of {evidence.count:,} trajectories. Those count as "
            "divergences, and the posterior is cut off there."
        )
        advice = f"{cause['remedy'][0].upper()}{cause['remedy'][1:]}. No smaller step will help."
        panel = plots.histogram(evidence, columns[0]) if columns else None
        yield finding(evidence, "domain", columns, message, advice, panel, exits=cause["exits"])
