"""Refitting for each of some folds, and scoring its rows."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.model.core import Model
from ppl.results.bridging import MIN_OVERLAP, Bridge, bridge, variance_of_sum
from ppl.sampling.replay import Stacks
from ppl.sampling.request import Request
from ppl.validation.averages import Average, average
from ppl.validation.distant import warped_bridge
from ppl.validation.effects import Effects
from ppl.validation.folds import Fold
from ppl.validation.refits import Refit, Refits
from ppl.validation.rows import Table
from ppl.validation.scores import ByDensity, ByRows, Scores
from ppl_core import forks
from ppl_core.blas_threads import single_threaded_blas
from samplers.progress import counting

MAX_RHAT = 1.1
MAX_DIVERGENT = 0.01
_MOST_DRAWS, _FEWEST_DRAWS = 1400, 400
"""Of a refit, by default. The sum's Monte Carlo variance is about its parameters over these."""
_DRAWS_PER_UNKNOWN = 20
_BY_ROWS, _BY_DENSITY = (5e5, 128, _MOST_DRAWS), (1.2e4, 64, _FEWEST_DRAWS)
"""How many scores take about as long as a small fit, and the fewest and most draws to score."""
_NOTABLE_ERROR = 0.1
"""Of a fold's sum, from which a better bridge to the fit is worth a kernel."""
_REDRAWS = (_MOST_DRAWS // 4, 16, 0.3), (_MOST_DRAWS, 32, 0.6)
"""Of unused effects, in turn: for how many draws, how often for each, and from what error of the
sum, were all folds alike."""
_MOST_REDRAWN = 2**22


class Found(NamedTuple):
    averages: list[Average]
    """In the order of the folds."""
    mcse: float
    draws: int
    doubts: list[str]


def thinned(draws: Stacks, most: int) -> dict[str, np.ndarray]:
    return {name: x[:: max(len(x) // most, 1)] for name, x in draws.items()}


def _link(fold: Fold, refit: Scores, fit: Scores) -> Bridge | None:
    """The whole fit has seen a forecast's far future too, which its scores leave out."""
    is_of_use = not fold.hides_later and np.isfinite(refit.together).any()
    return bridge(refit.together, fit.together) if is_of_use else None


def _split_rhat(series: np.ndarray) -> float:
    half = series.shape[1] // 2
    halves = series[:, : 2 * half].reshape(-1, half)
    within = halves.var(1).mean()
    return math.sqrt(1 + halves.mean(1).var(ddof=1) / within) if within > 0 else 1.0


class HeldOut:
    """All that the folds of a model share, which it keeps from one call to the next."""

    def __init__(self, model: Model, table: Table, request: Request, is_joint: bool) -> None:
        self._model, self.table, self._is_joint = model, table, is_joint
        self.refits = Refits(model, table, request, is_joint)
        self._dimension = request.plan(model).position.size
        self._lock = forks.Lock()

    @functools.cached_property
    def by_rows(self) -> ByRows:
        return ByRows(self._model, self.table)

    @functools.cached_property
    def scorer(self) -> ByRows | ByDensity:
        return ByDensity(self.refits) if self.refits.scores_by_density else self.by_rows

    @functools.cached_property
    def _effects(self) -> Effects:
        return Effects(self._model, self.table, self.by_rows)

    def _draws_for(self, rows: int) -> int:
        """Return at how many draws to score so many rows: what the error needs, or costs little."""
        at_ease, fewest, most = _BY_DENSITY if isinstance(self.scorer, ByDensity) else _BY_ROWS
        wanted = max(at_ease / rows, _DRAWS_PER_UNKNOWN * self._dimension)
        return int(np.clip(wanted, fewest, most))

    def _average(self, refit: Refit, fitted: Stacks, most: int, folds: int, seed: int) -> Average:
        fold, draws, times = refit.fold, thinned(refit.draws, most), 1
        own, whole = self.scorer(draws, fold), self.scorer(fitted, fold)
        found = average(own, whole, link := _link(fold, own, whole), times)
        rng = np.random.default_rng([seed, fold.first])
        for count, wanted, error in _REDRAWS if isinstance(self.scorer, ByRows) else ():
            if found.variance * folds < error**2:
                break
            some = thinned(draws, count)
            widest = max(own.each.shape[1], *[x[0].size for x in some.values()])
            size = widest * len(next(iter(some.values())))
            wanted = min(wanted, _MOST_REDRAWN // size)
            if wanted < 2 or not (more := self._effects.redrawn(some, fold, wanted, rng)):
                break
            scores = self.scorer(more, fold)
            better = average(scores, whole, joined := _link(fold, scores, whole), wanted)
            if better.variance < found.variance:
                found, own, link, times = better, scores, joined, wanted
        if link and link.overlap < MIN_OVERLAP and found.variance > _NOTABLE_ERROR**2:
            warped = warped_bridge(self.refits, fold, draws, fitted) if times == 1 else None
            if warped and warped.overlap > max(MIN_OVERLAP, link.overlap):
                return average(own, whole, warped, times)
        return found

    def run(
        self,
        folds: Sequence[Fold],
        fitted: Stacks,
        request: Request,
        draws: int | None,
        cores: int,
        progressbar: bool,
    ) -> Found:
        """`draws`, for each chain, replace those of the `request`. By default sizes decide them."""
        scored = len(folds) if self._is_joint else self.table.count
        chains, seed = len(request.settings.chain_ids), request.settings.seed
        most = self._draws_for(scored) if draws is None else draws * chains
        draws = draws or -(-max(most, _FEWEST_DRAWS) // chains)
        settings = dataclasses.replace(request.settings, draws=draws)
        request, some = dataclasses.replace(request, settings=settings), thinned(fitted, most // 2)
        averages, rhats, divergent = {}, {}, {}
        with (
            self._lock,
            single_threaded_blas(),
            np.errstate(all="ignore"),
            counting("Refitting", len(folds), "folds", progressbar) as advance,
        ):
            for refit in self.refits.run(folds, request, fitted, cores):
                key = refit.fold.first
                averages[key] = self._average(refit, some, most, len(folds), seed)
                rhats[key] = _split_rhat(refit.stats["lp"])
                divergent[key] = refit.stats["diverging"].mean()
                advance(1)
            ordered = [averages[fold.first] for fold in folds]
            variance = sum(x.variance for x in ordered)
            variance += variance_of_sum(np.sum([x.influence for x in ordered], 0))
        doubts = list(_doubts(list(rhats.values()), list(divergent.values())))
        return Found(ordered, math.sqrt(variance), draws * chains, doubts)


def _doubts(rhats: Sequence[float], divergent: Sequence[float]) -> Iterator[str]:
    if count := sum(x > MAX_RHAT for x in rhats):
        yield (
            f"chains of {count} of {len(rhats)} refits disagree (R-hat up to {max(rhats):.2f}): "
            "raise `draws`"
        )
    if count := sum(x > MAX_DIVERGENT for x in divergent):
        yield (
            f"{count} of {len(rhats)} refits diverged, in up to {max(divergent):.0%} of their "
            "draws: raise `target_accept`"
        )
