"""Ridges: parameters of which the data tell only a combination."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ppl.diagnosis import plots
from ppl.diagnosis.evidence import Evidence, pooled, taken
from ppl.diagnosis.report import Finding, finding
from ppl.diagnosis.wandering import PROPER_PRIORS, is_adrift

_INFLATION = 100.0
"""How many times larger a variance must be than it would be if the other parameters were known."""
_UNDETERMINED = 4.0
"""A parameter is, if its mean is within so many deviations of 0."""
_AS_WIDE_AS_THE_PRIOR = 0.6
"""Of the deviations. Two like priors, and data on the sum alone, give 0.71."""
_TWINS = 0.95
_EXACT = 1e-11
"""A sum that varies by less than this part of its terms is a constraint, as in a simplex."""
_MOST_COLUMNS = 500
_DRAWS_PER_COLUMN = 8
_BLOCK = 512
_MOST_PRODUCTS, _FEWEST_DRAWS = 10**11, 250
"""Bound the search for close pairs, which is quadratic in the columns."""
_LINKED = 0.1
_MOST_RIDGES = 3
_SMOOTH_PRIORS = {
    *("MvNormal", "MvStudentT", "MatrixNormal", "KroneckerNormal", "CAR", "ICAR"),
    *("LKJCholeskyCov", "LKJCorr", "AR", "EulerMaruyama", "GARCH11", "RandomWalk"),
    *("GaussianRandomWalk", "MvGaussianRandomWalk", "MvStudentTRandomWalk"),
}
_OFFSET_PRIORS = ("Normal", "ZeroSumNormal")
_SCALE_PRIORS = {
    *("HalfNormal", "HalfCauchy", "HalfStudentT", "HalfFlat"),
    *("Exponential", "Gamma", "InverseGamma", "LogNormal"),
}


def _standardised(draws: np.ndarray) -> np.ndarray:
    """Centre each chain on its own, so that a gap between chains does not pose as a ridge."""
    table = pooled(draws - draws.mean(axis=1, keepdims=True))
    return np.nan_to_num(table / np.linalg.norm(table, axis=0))


def _closest(draws: np.ndarray) -> np.ndarray:
    """Return each column's strongest correlation with another, from fewer draws if many columns."""
    chains, length, count = draws.shape
    affordable = max(_MOST_PRODUCTS // count**2, _FEWEST_DRAWS, _DRAWS_PER_COLUMN * chains)
    table = _standardised(draws[:, :: -(-chains * length // affordable)]).astype(np.float32)
    closest = np.zeros(count)
    for first in range(0, count, _BLOCK):
        block = slice(first, first + _BLOCK)
        correlations = np.abs(table[:, block].T @ table[:, first:])
        np.fill_diagonal(correlations, 0)
        closest[first:] = np.maximum(closest[first:], correlations.max(axis=0))
        closest[block] = np.maximum(closest[block], correlations.max(axis=1))
    return closest


def _candidates(evidence: Evidence, columns: np.ndarray) -> np.ndarray:
    """Leave out what is an exact sum of others, and keep no more than the draws can resolve."""
    from scipy.linalg import qr

    most = min(_MOST_COLUMNS, evidence.diverging.size // _DRAWS_PER_COLUMN)
    if len(columns) > most:
        closest = _closest(taken(evidence.draws, columns))
        columns = columns[np.sort(np.argsort(-closest)[:most])]
    triangle, pivots = qr(_standardised(evidence.draws[..., columns]), mode="r", pivoting=True)
    return np.sort(columns[pivots[np.abs(np.diag(triangle)) > _EXACT]])


def _groups(draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the columns of each ridge, the most inflated first, and their variance inflation."""
    from scipy.sparse.csgraph import connected_components

    _, widths, axes = np.linalg.svd(np.linalg.qr(_standardised(draws), mode="r"))
    precision = (axes.T / np.maximum(widths, _EXACT) ** 2) @ axes
    inflation = np.diag(precision)
    high = np.flatnonzero(inflation > _INFLATION / 2)
    partial = precision[np.ix_(high, high)] / np.sqrt(np.outer(inflation[high], inflation[high]))
    count, labels = connected_components(np.abs(partial) > _LINKED)
    for label in range(count):
        members = high[labels == label]
        members = members[np.argsort(-inflation[members], kind="stable")]
        if inflation[members[0]] > _INFLATION:
            yield members, inflation[members]


def _twins(evidence: Evidence, columns: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yield close pairs among columns that their priors hold, which caps their inflation."""
    table = _standardised(evidence.draws[..., columns])
    correlation = np.triu(table.T @ table, 1)
    for pair in np.argwhere(np.abs(correlation) > _TWINS):
        yield columns[pair], 1 / (1 - correlation[tuple(pair)] ** 2)


def _is_the_priors_doing(evidence: Evidence, columns: np.ndarray) -> bool:
    """Whether they are neighbours in a walk or a smooth function, which are meant to be alike."""
    return evidence.family(columns[0]) in _SMOOTH_PRIORS and len(columns) > 3


def _is_non_centred(evidence: Evidence, columns: np.ndarray) -> bool:
    """Whether they are a scale and normal offsets, of which only the product has a meaning."""
    families = [evidence.family(i) for i in columns]
    sizes = [evidence.columns.of(evidence.columns.variable(i)).size for i in columns]
    has_offsets = any(f in _OFFSET_PRIORS and n > 2 for f, n in zip(families, sizes, strict=True))
    if not has_offsets or not _SCALE_PRIORS.isdisjoint(families):
        return has_offsets
    # Where the products are pinned down, the offsets alone form a ridge, and they tell the scale.
    continuous = np.flatnonzero(evidence.is_continuous).tolist()
    scales = [i for i in continuous if evidence.family(i) in _SCALE_PRIORS]
    offsets, logs = (_standardised(evidence.unconstrained[..., x]) for x in (columns, scales))
    rest = logs - offsets @ np.linalg.lstsq(offsets, logs)[0]
    return bool((rest.var(axis=0) < logs.var(axis=0) / 2).any())


def ridges(evidence: Evidence, skipped: np.ndarray, notes: list[str]) -> Iterator[Finding]:
    columns = np.flatnonzero(evidence.is_continuous & ~skipped)
    if len(columns) < 2 or len(columns := _candidates(evidence, columns)) < 2:
        return
    table = pooled(evidence.draws[..., columns])
    priors = np.array([evidence.prior_deviation(i) for i in columns.tolist()])
    is_held, is_loose = np.zeros((2, len(evidence.columns)), bool)
    is_held[columns] = table.std(axis=0) > _AS_WIDE_AS_THE_PRIOR * priors
    is_loose[columns] = np.abs(table.mean(axis=0)) < _UNDETERMINED * table.std(axis=0)
    is_loose |= is_held
    found, seen = [], np.zeros(len(is_loose), bool)
    # A product is a sum on the log scale.
    for draws, in_logs in ((evidence.draws, False), (evidence.unconstrained, True)):
        for places, inflation in _groups(draws[..., columns]):
            members = columns[places]
            if seen[members].any() or _is_the_priors_doing(evidence, members):
                continue
            seen[members] = True
            matters = is_loose[members[0]] and not _is_non_centred(evidence, members)
            if matters or evidence.is_slow[members[0]]:
                found.append((members, inflation[0], in_logs))
            elif len(notes) < _MOST_RIDGES:
                notes.append(
                    f"{evidence.quoted(members)} are strongly correlated, but sampled well. Their "
                    "effects are best read together."
                )
    for members, factor in _twins(evidence, columns[is_held[columns]]):
        if not seen[members].any():
            seen[members] = True
            found.append((members, factor, False))
    found.sort(key=lambda ridge: -ridge[1])
    for ridge in found[:_MOST_RIDGES]:
        yield _describe(evidence, columns, *ridge)
    if rest := [i for members, _, _ in found[_MOST_RIDGES:] for i in members]:
        message = f"{len(found) - _MOST_RIDGES:,} more ridges involve {evidence.quoted(rest)}."
        yield finding(evidence, "not_identified", rest, message, "The same as above.")


def _combination(evidence: Evidence, members: np.ndarray, in_logs: bool) -> str:
    """Word the combination that is determined, scaled so that the first element counts once."""
    draws = (evidence.unconstrained if in_logs else evidence.draws)[..., members]
    narrowest = np.linalg.svd(_standardised(draws), full_matrices=False)[2][-1]
    weights = narrowest / draws.var(axis=1).mean(axis=0) ** 0.5
    weights /= weights[0]
    text = ""
    for column, weight in zip(members, weights, strict=True):
        term, own = evidence.columns.label(column), evidence.draws[..., column]
        if in_logs and own.min() > 0:
            term = f"{'logit' if own.max() < 1 else 'log'}({term})"
        size = f"{abs(weight):.2g}"
        text += f" {'-' if weight < 0 else '+'} {'' if size == '1' else f'{size} * '}{term}"
    values = draws @ weights
    return f"`{text[3:]}` is {values.mean():.3g} ± {values.std():.2g}"


def _describe(
    evidence: Evidence, searched: np.ndarray, members: np.ndarray, inflation: float, in_logs: bool
) -> Finding:
    first, own = members[0], evidence.draws[..., members[0]]
    shown = np.sort(members)
    message = (
        f"The data tell a combination of {evidence.quoted(shown)}, but not each: one can move if "
        f"the rest make up for it. {evidence.quoted([first])} is {own.mean():.3g} ± "
        f"{own.std():.2g}, which is {inflation**0.5:,.0f} times wider than if they were known."
    )
    if 1 < len(members) <= 4:
        message += f" By contrast, {_combination(evidence, shown, in_logs)}."
    kind = "not_identified"
    advice = (
        "If they are coefficients of nearly collinear predictors, drop or merge one, or centre "
        "them. If an intercept competes with group effects, make those sum to zero with "
        "`ppl.ZeroSumNormal`. Otherwise use a more informative prior, or report only the "
        "combination. Predictions for data like these are unharmed."
    )
    if _is_non_centred(evidence, members):
        advice = (
            "These look like the scale and offsets of a non-centred variable, which suits weak "
            "data. Leave `reparameterize` on, or write it centred."
        )
    if all(map(evidence.has_flat_prior, members)) and is_adrift(evidence, members[:1])[0]:
        kind, advice = "improper", PROPER_PRIORS
        message += " Their priors are flat, and the chains drift along the ridge without settling."
    table = _standardised(evidence.unconstrained[..., searched])
    closeness = np.abs(table[:, searched == first].T @ table)[0] * (searched != first)
    panel = plots.pair(evidence, first, searched[np.argmax(closeness)])
    return finding(evidence, kind, members, message, advice, panel, variance_inflation=inflation)
