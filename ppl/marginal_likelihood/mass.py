"""The integral of a model's density, from draws of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl.marginal_likelihood.proposals import fitted_normal
from ppl.marginal_likelihood.symmetry import Relabelling
from ppl.model.core import Model
from ppl.prediction.draws import Draws
from ppl.results import container
from ppl.results.bridging import MIN_OVERLAP, bridge, variance_of_sum
from ppl.results.diagnostics import Columns, diagnose
from ppl.results.memory import check_memory
from ppl.sampling.convergence import MIN_DRAWS
from ppl.sampling.replay import Replay, angles_of, replay_of, stacks_of
from ppl_core.blas_threads import single_threaded_blas
from ppl_core.graph.node import FLOAT
from samplers.progress import counting

MAX_RHAT = 1.05
MAX_DIVERGENT = 0.01
_ROUNDING = 1e-10
"""The bridge is solved to about this part of its value."""


class Mass(NamedTuple):
    log: float
    error: float
    doubts: tuple[str, ...] = ()
    is_unsettled: bool = False
    """Whether the chains disagree."""


class _Target:
    """The density where its draws form one lump, whose mass is a known part of all."""

    def __init__(self, model: Model, draws: Draws, rng: np.random.Generator) -> None:
        self.replay = replay = replay_of(model)
        stacks = stacks_of(model, draws, replay.names)
        self.relabelling = Relabelling(replay, stacks, draws.shape[0])
        self.points = self.relabelling.points
        self._is_angle = np.zeros(replay.size, bool)
        for name in set(angles_of(replay.plan)) & replay.spans.keys():
            self._is_angle[replay.spans[name]] = True
        turns = np.exp(1j * self.points[:, self._is_angle])
        self._middles = np.angle(turns.mean(0))
        self.points[:, self._is_angle] = self._middles + np.angle(
            turns / np.exp(1j * self._middles)
        )
        # A whole number stands for the unit interval around it, which has the same mass.
        for name, leaf in replay.leaves.items():
            if leaf.dtype != FLOAT:
                columns = self.points[:, replay.spans[name]]
                columns += rng.uniform(-0.5, 0.5, columns.shape)

    def logp(self, points: np.ndarray, advance: Any) -> np.ndarray:
        is_inside = (abs(points[:, self._is_angle] - self._middles) <= math.pi).all(1)
        is_inside &= self.relabelling.are_sorted(points)
        return np.where(is_inside, self.replay.logp(points, advance=advance), -np.inf)


def _disagreement(replay: Replay, chains: np.ndarray) -> Iterator[str]:
    import xarray

    arrays = {k: (("chain", "draw", k + "_"), chains[..., x]) for k, x in replay.spans.items()}
    columns = Columns(xarray.Dataset(arrays), list(arrays))
    rhat = np.nan_to_num(diagnose(columns).rhat)
    if rhat.max() > MAX_RHAT:
        yield (
            f"R-hat is {rhat.max():.2f} for {columns.variable(int(rhat.argmax()))!r}, so chains "
            "have not mixed, or are in different modes"
        )


def _divergences(fit: Any) -> Iterator[str]:
    stats = container.group_of(fit, "sample_stats")
    share = stats["diverging"].values.mean() if stats is not None and "diverging" in stats else 0
    if share > MAX_DIVERGENT:
        yield f"{share:.0%} of the draws diverged, so the fit may miss a part of the mass"


def log_mass(model: Model, fit: Any, rng: np.random.Generator, progressbar: bool) -> Mass:
    """Fit a normal to the first half of each chain, and bridge from it to the second halves.

    Each point is averaged with its mirror image in the normal's centre, which removes skew
    (Meng and Schilling 2002).
    """
    draws = Draws(fit)
    chains, length = draws.shape
    if draws.count < 2 * MIN_DRAWS or length < 4:
        raise ValueError(f"bridge sampling needs {2 * MIN_DRAWS} draws or more, not {draws.count}")
    target = _Target(model, draws, rng)
    replay = target.replay
    if not replay.size:  # All is summed out.
        return Mass(float(replay.logp(np.zeros((1, 0)))[0]), 0.0)
    check_memory({"proposals": (8 * replay.size,)}, draws.count, "Thin the fit first.")
    by_chain = target.points.reshape(chains, length, -1)
    early, late = [x.reshape(-1, replay.size) for x in np.split(by_chain, [length // 2], 1)]
    is_lost = ~np.isfinite(target.points).all(0) | (early == early[0]).all(0)
    if lost := [name for name, span in replay.spans.items() if is_lost[span].any()]:
        raise ValueError(
            f"draws of {lost} never moved, or were rounded onto a bound, so they do not show the "
            "posterior's shape: see `ppl.explain(fit)`"
        )

    total = len(early) + 2 * len(late) + 2 * draws.count
    with single_threaded_blas(), counting("Bridging", total, "points", progressbar) as advance:
        gradients = None if replay.plan.stepped else np.empty(early.shape)
        logps = replay.logp(early, advance=advance, gradients=gradients)
        if not np.isfinite(logps).all():
            raise ValueError("the fit is not of this model, which rules out some of its draws")
        normal = fitted_normal(early, logps, gradients)

        def log_ratios(points: np.ndarray) -> np.ndarray:
            both = [target.logp(x, advance) for x in (points, 2 * normal.centre - points)]
            return np.logaddexp(*both) - math.log(2) - normal.logp(points)

        ratios = log_ratios(normal.draw(rng, draws.count)), log_ratios(late)
    if not np.isfinite(ratios[0]).any():
        raise ValueError("no normal distribution comes near these draws: use `ppl.sample_smc`")
    estimate, influence, overlap = bridge(*ratios)
    proposed, drawn = np.split(influence, [draws.count])
    error = math.sqrt(draws.count * proposed.var() + variance_of_sum(drawn))
    unsettled = list(_disagreement(replay, by_chain))
    doubts = [*unsettled, *_divergences(fit)]
    if overlap < MIN_OVERLAP:
        error = max(error, 1 / math.sqrt(overlap))
        doubts.append(
            f"the posterior of {replay.size:,} unknowns is too far from normal for "
            f"{draws.count:,} draws: take more, or use `ppl.sample_smc`"
        )
    estimate += target.relabelling.log_count
    error = math.hypot(error, _ROUNDING * (1 + abs(estimate)))
    return Mass(estimate, error, tuple(doubts), bool(unsettled))
