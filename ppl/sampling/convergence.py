"""Warnings after a fit."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl.errors import ConvergenceWarning, user_stacklevel
from ppl.results.container import group_of
from ppl.results.diagnostics import Columns, diagnose

MAX_RHAT = 1.01
MIN_ESS_PER_CHAIN = 100
MIN_DRAWS = 100
MAX_PARETO_K = 0.7
MAX_SHARE_AT_FULL_DEPTH = 0.05
_NAMED = 5


def left_domains_of(posterior: Any) -> list[dict[str, Any]]:
    """Read what `sample` noted of parameters that left their domains."""
    return list(json.loads(posterior.attrs.get("left_domains", "[]")))


def cause_in_words(cause: dict[str, Any], unknowns: str) -> str:
    if "failure" in cause:
        return f"{cause['failure']} at the values that {unknowns} took"
    return f"{cause['rule']}, but the values of {unknowns} took it outside that"


def are_explained(causes: Sequence[dict[str, Any]], divergences: int) -> bool:
    """Whether those account for most divergences. The steep approach to an edge adds others."""
    return 2 * sum(cause["exits"] for cause in causes) >= divergences


def _listed(columns: Columns, chosen: np.ndarray, figures: np.ndarray, spec: str) -> str:
    """Name the variables of some columns, given worst first, each with its worst figure."""
    worst: dict[str, float] = {}
    for column in chosen:
        worst.setdefault(columns.variable(column), figures[column])
    text = ", ".join(f"{name!r} ({x:{spec}})" for name, x in list(worst.items())[:_NAMED])
    return text + (f" and {len(worst) - _NAMED} more" if len(worst) > _NAMED else "")


def _divergences(posterior: Any, diverging: np.ndarray) -> Iterator[str]:
    causes, unexplained = left_domains_of(posterior), int(diverging.sum())
    for cause in causes:
        unexplained -= cause["exits"]
        what = cause_in_words(cause, ", ".join(map(repr, cause["unknowns"])))
        yield (
            f"in {cause['variable']!r}, {what} in about "
            f"{cause['exits']:,} of {diverging.size:,} draws. Those ended in a divergence, and the "
            f"posterior is cut off there: {cause['remedy']}"
        )
    if not are_explained(causes, int(diverging.sum())):
        yield (
            f"{unexplained:,} of {diverging.size:,} draws ended in a divergence"
            f"{' for other reasons' * bool(causes)}, so the posterior may be biased: raise "
            "`target_accept`, or reparameterise the model"
        )


def mixing_problems(
    posterior: Any, names: Sequence[str], for_modes: str, **how: Any
) -> Iterator[str]:
    columns = Columns(posterior, names)
    chains = columns.shape[0]
    found = diagnose(columns, **how)
    order = np.argsort(-found.rhat, kind="stable")
    if chains > 1 and (high := order[found.rhat[order] > MAX_RHAT]).size:
        yield (
            f"R-hat is above {MAX_RHAT} for {_listed(columns, high, found.rhat, '.3f')}: the "
            f"chains do not agree yet; take more draws, or {for_modes}"
        )
    elif (apart := np.flatnonzero(found.stray >= 0)).size:
        yield (
            f"chain {posterior.get_index('chain')[found.stray[apart[0]]]} keeps apart from the "
            f"others in {columns.label(apart[0])!r}, though R-hat hides that among {chains:,} "
            "chains: it is stuck, or in another mode"
        )
    ess = found.ess
    order = np.argsort(ess, kind="stable")
    if (low := order[ess[order] < MIN_ESS_PER_CHAIN * chains]).size:
        yield (
            f"the effective sample size (ESS) is below {MIN_ESS_PER_CHAIN} a chain for "
            f"{_listed(columns, low, ess, '.0f')}, in the bulk or the tails: take more draws"
        )


def problems(fit: Any, names: Sequence[str], **how: Any) -> Iterator[str]:
    """Describe what speaks against the draws of the variables `names`. See `diagnose`."""
    posterior, stats = group_of(fit, "posterior"), group_of(fit, "sample_stats")
    draws = posterior.sizes["draw"]
    yield from _divergences(posterior, stats["diverging"].values)
    if "reached_max_treedepth" in stats and draws:
        share = stats["reached_max_treedepth"].values.mean(axis=1).max()
        if share > MAX_SHARE_AT_FULL_DEPTH:
            yield (
                f"up to {share:.0%} of a chain's draws reached the maximum tree depth: raise "
                '`nuts={"max_treedepth": ...}`, or reparameterise the model'
            )
    if draws < MIN_DRAWS:
        yield f"{draws} draws a chain are too few to check convergence: take at least {MIN_DRAWS}"
    elif names:
        for_modes = "look for several modes, which `ppl.sample_smc` weighs"
        yield from mixing_problems(posterior, names, for_modes, **how)


def warn_of_problems(fit: Any, names: Sequence[str], **how: Any) -> None:
    for message in problems(fit, names, **how):
        warnings.warn(message, ConvergenceWarning, stacklevel=user_stacklevel())
