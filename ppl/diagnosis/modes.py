"""Separate modes, and whether they differ only in the labels of components."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from ppl.diagnosis import plots
from ppl.diagnosis.evidence import Evidence, in_words, pooled, taken, unconstrained
from ppl.diagnosis.report import Finding, finding
from samplers.valleys import DEEP, deepest_valleys

_APART_RHAT = 1.05
_LIVELY = 0.1
_MOST_SCALARS = 12
_MOST_EXAMINED = _MOST_COMPONENTS = 200
_FAR_BELOW, _ERRORS_BELOW, _BATCHES = 2.0, 6.0, 10
_FEW_COMPONENTS = 4
_NARROWER_IN_ORDER = 0.5
"""Sorting up to 4 unrelated elements leaves at least 0.65 of their deviations."""


def _valleys(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return deepest_valleys(pooled(draws), max(40, 5 * len(draws)))


def _explores_both_sides(draws: np.ndarray, valley: float) -> bool:
    """Tell modes from chains that merely crawl or stick, each in its own place."""
    steps = np.abs(np.diff(draws, axis=1))
    for side in (draws < valley, draws >= valley):
        rows = np.flatnonzero((side[:, 1:] & side[:, :-1]).sum(axis=1) >= 10)
        liveliness = [
            np.median(steps[row][side[row, 1:] & side[row, :-1]])
            / np.ptp(np.quantile(draws[row][side[row]], [0.25, 0.75]))
            for row in rows
        ]
        if not liveliness or not np.median(np.nan_to_num(liveliness)) > _LIVELY:
            return False
    return True


def _label_sets(evidence: Evidence, split: np.ndarray) -> Iterator[np.ndarray]:
    """Yield sets of columns that might be one parameter of several components."""
    scalars = []
    for name in dict.fromkeys(map(evidence.columns.variable, split)):
        grid = evidence.columns.of(name)
        if grid.size == 1:
            scalars.append(grid.item())
        for axis in np.flatnonzero(np.array(grid.shape) > 1):
            if grid.shape[axis] > _MOST_COMPONENTS:
                continue
            for line in np.moveaxis(grid, axis, -1).reshape(-1, grid.shape[axis]):
                if np.isin(line, split).sum() > 1:
                    yield line
    for size in range(2, 6):
        yield from map(np.array, itertools.combinations(scalars[:_MOST_SCALARS], size))


def _swapping(evidence: Evidence, split: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Find the sets whose modes become one when each draw's values are put in order."""
    found: list[np.ndarray] = []
    taken: set[int] = set()
    for columns in _label_sets(evidence, split):
        if not taken.isdisjoint(columns):
            continue
        draws = evidence.draws[..., columns][rows]
        orders = np.unique(pooled(draws.argsort(axis=2)), axis=0, return_counts=True)[1]
        ordered = unconstrained(np.sort(draws, axis=2))
        agree = ordered.mean(axis=1).std(axis=0) < ordered.std(axis=1).mean(axis=0)
        is_one = agree.all() and (_valleys(ordered)[0] < DEEP).all()
        if is_one and orders.max() < 0.95 * orders.sum() and _meet(draws):
            found.append(columns[np.isin(columns, split)])
            taken.update(columns)
    return found


def _overlapping(evidence: Evidence, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Find short vectors whose labels switch so often that no deep valley is left between modes."""
    for name in evidence.columns.arrays:
        columns = evidence.columns.of(name)
        is_short = columns.ndim == 1 and 1 < len(columns) <= _FEW_COMPONENTS
        if is_short and evidence.is_continuous[columns].all():
            table = pooled(evidence.draws[..., columns][rows])
            if np.sort(table).std(axis=0).sum() < _NARROWER_IN_ORDER * table.std(axis=0).sum():
                yield columns


def _meet(draws: np.ndarray) -> bool:
    """Whether two columns exchange their values, as opposed to both being high or low at once."""
    correlation = np.corrcoef(pooled(draws).T)
    return bool(np.nanmin(correlation) < -0.3 / (len(correlation) - 1))


def _split(evidence: Evidence, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that have several modes, deepest valley first, and each one's valley."""
    columns = np.flatnonzero(evidence.is_continuous)
    depth, place = np.zeros((2, len(evidence.columns)))
    depth[columns], place[columns] = _valleys(taken(draws, columns))
    deep = [i for i in np.argsort(-depth, kind="stable") if depth[i] > DEEP]
    examined, rest = deep[:_MOST_EXAMINED], deep[_MOST_EXAMINED:]
    lively = [i for i in examined if _explores_both_sides(draws[..., i], place[i])]
    return np.array(lively + rest * (2 * len(lively) > len(examined)), int), place


def _lags(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each chain's log density lies below the best, and whether that tells."""
    if (lp := evidence.statistic("lp")) is None:
        return np.zeros(len(evidence.rows)), np.zeros(len(evidence.rows), bool)
    lp = lp[evidence.rows]
    batches = np.array([part.mean(axis=1) for part in np.array_split(lp, _BATCHES, axis=1)])
    error = batches.std(axis=0).min() / _BATCHES**0.5
    lag = lp.mean(axis=1).max() - lp.mean(axis=1)
    return lag, lag > _FAR_BELOW + _ERRORS_BELOW * error


def modes(evidence: Evidence) -> Iterator[Finding]:
    split, place = _split(evidence, evidence.unconstrained)
    lag, is_low = _lags(evidence)
    # Only modes of one height can be the same fit under other labels.
    level = _split(evidence, evidence.unconstrained[~is_low])[0] if is_low.any() else split
    suspects = np.concatenate([level, *_overlapping(evidence, ~is_low)])
    swapping = _swapping(evidence, suspects, ~is_low)
    # Modes that every chain visits in proportion are a feature of the posterior, not a fault.
    apart = split[(evidence.rhat[split] > _APART_RHAT) | (evidence.stray[split] >= 0)]
    if apart.size and (is_low.any() or not swapping):
        yield _separate_modes(evidence, apart, place[apart[0]], lag, is_low)
    if swapping:
        is_all = not is_low.any() and np.isin(apart, np.concatenate(swapping)).all()
        yield _label_switching(evidence, swapping, bool(is_all))


def _label_switching(evidence: Evidence, sets: list[np.ndarray], is_all: bool) -> Finding:
    """`is_all` says that the chains differ in nothing else."""
    # Weights cannot well be put in order, so they are named last.
    sets = sorted(sets, key=lambda x: bool(np.abs(evidence.draws[..., x] - 0.5).max() <= 0.5))
    first, columns = sets[0], np.concatenate(sets)
    name = evidence.columns.variable(first[0])
    values = np.median(pooled(np.sort(evidence.draws[..., first], axis=2)), axis=0)
    message = (
        f"{evidence.quoted(first)} trade places: the same values, near "
        f"{in_words([f'{x:.3g}' for x in values])}, turn up in different orders."
        + (f" So do {evidence.quoted(columns[len(first) :])}." if sets[1:] else "")
        + " The components are interchangeable, so the mean and R-hat of any one of them mix "
        "several together."
        + " What does not depend on their order, such as predictions, is unharmed."
        * is_all
    )
    is_one_variable = name == evidence.columns.variable(first[1])
    advice = (
        f"Put the components in order: give {f'`{name}`' if is_one_variable else 'one vector'} "
        "`transform=ppl.distributions.transforms.ordered` and an increasing `initval`. Or give "
        "them priors that tell them apart."
    )
    panel = plots.pair(evidence, first[0], first[1])
    return finding(evidence, "label_switching", columns, message, advice, panel)


def _separate_modes(
    evidence: Evidence, columns: np.ndarray, valley: float, lag: np.ndarray, is_low: np.ndarray
) -> Finding:
    first = columns[0]
    below = evidence.unconstrained[..., first] < valley

    def chains(rows: np.ndarray) -> str:
        names = [str(evidence.chain_labels[row]) for row in np.flatnonzero(rows)]
        return f"chain{'s' * (len(names) > 1)} {in_words(names)}"

    def mode(side: np.ndarray) -> str:
        rows = side.mean(axis=1) > 0.5
        where = f"near {np.median(evidence.draws[..., first][side]):.3g}"
        return f"{where} in {chains(rows)}" if rows.any() and not rows.all() else where

    message = (
        f"{evidence.quoted([first])} is {mode(below)}, but {mode(~below)}, and chains seldom or "
        "never cross between them."
        + (f" The modes also differ in {evidence.quoted(columns[1:])}." if columns[1:].size else "")
        + " A mode's share of the draws reflects where chains started, not its probability."
    )
    advice = (
        "If the modes are mirror images, such as a sign that flips, rule one out with a constraint "
        "or a prior. Otherwise use `ppl.sample_smc`, which gives each mode its weight."
    )
    if is_low.any():
        message += f" The log density is lower by up to {lag.max():.0f} in {chains(is_low)}."
        advice = (
            "Weigh the modes with `ppl.sample_smc`. If the lower one holds next to no probability, "
            "start all chains near the higher one with `initvals`, or tighten the priors."
        )
    panel = plots.trace(evidence, first)
    return finding(evidence, "modes", columns, message, advice, panel, lp_gap=lag.max())
