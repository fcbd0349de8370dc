"""Leave-one-out by Pareto-smoothed importance sampling, with refits where that fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.approximations.proposals import smoothed_weights
from ppl.lowering.plain_rows import walls_of
from ppl.model.core import Model
from ppl.prediction.pointwise import compute_log_likelihood
from ppl.results.bridging import variance_of_sum
from ppl.sampling.convergence import MAX_PARETO_K
from ppl.sampling.replay import Stacks
from ppl.validation.folds import Fold, by_label
from ppl.validation.held_out import Found, HeldOut, thinned
from ppl.validation.rows import Table
from ppl.validation.scores import ByDensity

_DRAWS_BY_DENSITY = 1000


def _scores(fit: Any, model: Model, held_out: HeldOut, fitted: Stacks) -> np.ndarray:
    """Return the log density of each row given the others, shaped (draw, row)."""
    table = held_out.table
    has_series = any(x.entry.states is not None for x in table.variables)
    if held_out.refits.weighs_by_density:
        assert isinstance(held_out.scorer, ByDensity)
        return held_out.scorer.given_the_rest(thinned(fitted, _DRAWS_BY_DENSITY), table.count)
    if has_series:  # which the log-likelihood would score by time
        return held_out.by_rows(fitted, Fold(np.zeros(table.count, int), 0, 1)).each
    names = [x.part.name for x in table.variables]
    options: dict[str, Any] = {"extend_inferencedata": False, "progressbar": False}
    dataset = compute_log_likelihood(fit, var_names=names, model=model, **options)
    parts = [dataset[x.part.name].values.reshape(-1, x.count) for x in table.variables]
    return np.hstack(parts) if parts[1:] else parts[0]


def _bounding(
    model: Model, table: Table, refitted: Callable[[Sequence[Fold]], Found]
) -> np.ndarray:
    """Flag the rows that may bound an unknown. No weight can make up for the draws they rule out.

    Such a row also rules out some draws of a refit without it and every other row.
    """
    flags = np.zeros(table.count, bool)
    walls = [walls_of(model.lowered, x.part.name) for x in table.variables]
    if table.count > 1 and any(any(x.values()) for x in walls):
        halves = by_label(np.arange(table.count) % 2)
        for fold, own in zip(halves, refitted(halves).averages, strict=True):
            flags[fold.is_scored] = own.rules_out
    return flags


def importance_sampled(
    fit: Any,
    model: Model,
    held_out: HeldOut,
    fitted: Stacks,
    refitted: Callable[[Sequence[Fold]], Found],
) -> tuple[np.ndarray, np.ndarray, dict[str, Any], Found]:
    """Return each row's elpd and lpd, fields for ArviZ, and what all of that rests on."""
    scores = _scores(fit, model, held_out, fitted)
    count, rows = scores.shape
    good_k = min(1 - 1 / math.log10(max(count, 11)), MAX_PARETO_K)
    elpd, lpd, shapes = np.empty((3, rows))
    influence = np.zeros(count)
    for i in range(rows):
        own = scores[:, i].copy()
        try:
            weights, shapes[i] = smoothed_weights(-own)
        except ValueError:  # Its tail is all of one value, as under a discrete unknown.
            weights, shapes[i] = np.zeros(count), np.inf
        densities = np.exp(own - (peak := own.max()))
        mean = max(weights @ densities, np.finfo(float).tiny)
        elpd[i], lpd[i] = peak + np.log([mean, densities.mean()])
        if shapes[i] <= good_k:
            influence += weights * (densities / mean - 1)

    shapes[_bounding(model, held_out.table, refitted)] = np.inf
    numbers, failed = np.arange(rows), np.flatnonzero(~(shapes <= good_k))
    found = Found([], 0.0, count, [])
    if len(failed):
        found = refitted([Fold(numbers, i, i + 1) for i in failed.tolist()])
        elpd[failed], shapes[failed] = [x.elpd.item() for x in found.averages], 0
    mcse = math.sqrt(found.mcse**2 + variance_of_sum(influence))
    fields = {"pareto_k": shapes, "good_k": good_k, "refits": failed, "n_refits": len(failed)}
    return elpd, lpd, fields, found._replace(mcse=mcse, draws=count)
