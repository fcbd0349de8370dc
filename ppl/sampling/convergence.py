"""Warnings after a fit. ArviZ computes the diagnostics."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.errors import ConvergenceWarning, user_stacklevel
from ppl.results.container import group_of, uses_trees

MAX_RHAT = 1.01
MIN_ESS_PER_CHAIN = 100
MIN_DRAWS = 100
MAX_PARETO_K = 0.7
MAX_SHARE_AT_FULL_DEPTH = 0.05
MOST_CHAINS_CHECKED = 16
"""Ranking the draws of a thousand chains would take far longer than a GPU takes to make them."""


def rhat_and_ess(posterior: Any) -> tuple[dict[str, float], dict[str, float]]:
    """Return each variable's largest rank R-hat and smallest bulk ESS. One chain has no R-hat."""
    if uses_trees():
        import arviz_stats as stats
    else:
        import arviz as stats

    with np.errstate(all="ignore"):  # an element that is constant by construction has neither
        rhat = stats.rhat(posterior).items() if posterior.sizes["chain"] > 1 else ()
        ess = stats.ess(posterior).items()
    return (
        {name: float(np.fmax.reduce(x.values, axis=None, initial=1.0)) for name, x in rhat},
        {name: float(np.fmin.reduce(x.values, axis=None, initial=np.inf)) for name, x in ess},
    )


def _listed(figures: Mapping[str, float], spec: str, reverse: bool) -> str:
    worst = sorted(figures, key=figures.__getitem__, reverse=reverse)
    text = ", ".join(f"{name!r} ({figures[name]:{spec}})" for name in worst[:5])
    return text + (f" and {len(worst) - 5} more" if worst[5:] else "")


def problems(fit: Any, names: Sequence[str]) -> Iterator[str]:
    """Describe what speaks against the draws of the variables `names`."""
    posterior, stats = group_of(fit, "posterior"), group_of(fit, "sample_stats")
    chains, draws = stats["diverging"].shape
    if divergences := int(stats["diverging"].values.sum()):
        yield (
            f"{divergences:,} of {chains * draws:,} draws ended in a divergence, so the posterior "
            "may be biased: raise `target_accept`, or reparameterise the model"
        )
    if "reached_max_treedepth" in stats and draws:
        share = stats["reached_max_treedepth"].values.mean(axis=1).max()
        if share > MAX_SHARE_AT_FULL_DEPTH:
            yield (
                f"up to {share:.0%} of a chain's draws reached the maximum tree depth: raise "
                '`nuts={"max_treedepth": ...}`, or reparameterise the model'
            )
    if draws < MIN_DRAWS:
        yield f"{draws} draws a chain are too few to check convergence: take at least {MIN_DRAWS}"
        return
    names = [name for name in names if posterior[name].size]
    if not names:
        return
    if chains > MOST_CHAINS_CHECKED:
        # From the lowest mean density to the highest, so that a stuck chain is among them.
        order = np.argsort(stats["lp"].values.mean(axis=1))
        picked = order[np.linspace(0, chains - 1, MOST_CHAINS_CHECKED).round().astype(int)]
        posterior, chains = posterior[names].isel(chain=picked), MOST_CHAINS_CHECKED
    rhat, ess = rhat_and_ess(posterior[names])
    if high := {name: x for name, x in rhat.items() if x > MAX_RHAT}:
        yield (
            f"R-hat is above {MAX_RHAT} for {_listed(high, '.3f', reverse=True)}: the chains do "
            "not agree yet; take more draws, or look for several modes"
        )
    if low := {name: x for name, x in ess.items() if x < MIN_ESS_PER_CHAIN * chains}:
        yield (
            f"the effective sample size (ESS) is below {MIN_ESS_PER_CHAIN} a chain for "
            f"{_listed(low, '.0f', reverse=False)}: take more draws"
        )


def warn_of_problems(fit: Any, names: Sequence[str]) -> None:
    for message in problems(fit, names):
        warnings.warn(message, ConvergenceWarning, stacklevel=user_stacklevel())
