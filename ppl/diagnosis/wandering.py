"""Chains that run away, stand still or crawl."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ppl.diagnosis import plots
from ppl.diagnosis.evidence import HUGE, Evidence, in_words, taken
from ppl.diagnosis.report import Finding, finding
from ppl.sampling.convergence import MAX_SHARE_AT_FULL_DEPTH

_ADRIFT_RHAT = 1.1
_ADRIFT_ESS_PER_CHAIN = 10
PROPER_PRIORS = (
    "Give each a proper prior on a plausible scale, and check that the data can bear on it. Usual "
    "causes are a parameter that the likelihood ignores, two that only enter as a sum, and a "
    "predictor that separates a yes/no outcome perfectly. More draws will not help."
)
_FAR_IF_FLAT, _FAR = 1e5, 1e12
_TINY = 1e-30
_SMALL_STEPS = 0.25
_STILL = 0.9


def is_adrift(evidence: Evidence, columns: np.ndarray) -> np.ndarray:
    """Tell which of some columns creep and never settle, as a random walk does."""
    draws = evidence.unconstrained[..., columns]
    steps = np.median(np.abs(np.diff(draws, axis=1)), axis=1)
    creeps = (steps <= _SMALL_STEPS * draws.std(axis=1)).mean(axis=0) >= 0.5
    is_scarce = evidence.ess < _ADRIFT_ESS_PER_CHAIN * evidence.chains
    is_unsettled = evidence.is_continuous & (is_scarce | (evidence.rhat > _ADRIFT_RHAT))
    return np.asarray(creeps & is_unsettled[columns])


def runaways(evidence: Evidence) -> Iterator[Finding]:
    low, high = evidence.low, evidence.high
    flat = np.array([evidence.has_flat_prior(i) for i in range(len(low))], bool)
    is_far = high - low > np.where(flat, _FAR_IF_FLAT, _FAR)
    vanishes = (low >= 0) & (low < _TINY) & (high > 0)
    adrift, suspects = np.zeros(len(low), bool), np.flatnonzero(is_far | vanishes)
    adrift[suspects] = is_adrift(evidence, suspects)
    lost = np.flatnonzero(evidence.is_huge)  # their rounding errors can drag others along
    if not lost.size:
        lost = np.flatnonzero((adrift & is_far) | (vanishes & (adrift | flat) & evidence.is_real))
    if not lost.size:
        return
    reach = np.where(vanishes & ~is_far, low, np.where(high > -low, high, low))
    lost = lost[np.argsort(-np.abs(reach[lost]), kind="stable")]
    first = lost[0]
    end = f"{reach[first]:.2g}"
    if evidence.is_huge[first]:
        end = f"sizes beyond {HUGE:g}, or is not a number"
    message = (
        f"Nothing holds {evidence.quoted(lost)} in place: the chains drift without settling, and "
        f"{evidence.quoted([first])} reaches {end}. That is how a density with no finite total "
        "behaves, and then no summary of this fit means anything."
    )
    if priors := list(dict.fromkeys(evidence.columns.variable(i) for i in lost[flat[lost]])):
        message += f" The prior of {in_words([f'`{name}`' for name in priors])} is flat."
    panel = plots.trace(evidence, first)
    yield finding(evidence, "improper", lost, message, PROPER_PRIORS, panel, reach=reach[first])


def stuck_chains(evidence: Evidence) -> Iterator[Finding]:
    reals = np.flatnonzero(evidence.is_real)
    if not reals.size:
        return
    draws = taken(evidence.draws, reals)
    still = (draws[:, 1:] == draws[:, :-1]).all(axis=2).mean(axis=1)
    if not (stuck := np.flatnonzero(still > _STILL)).size:
        return
    names = in_words([str(evidence.chain_labels[row]) for row in stuck])
    message = (
        f"Chain{'s' * (len(stuck) > 1)} {names} stayed in place at {still[stuck].min():.0%} or "
        "more of the transitions: the step size does not suit the place where warm-up ended."
    )
    advice = (
        "Raise `tune` and `target_accept`, or give `initvals`. `model.debug()` shows whether the "
        "density is finite there."
    )
    panel = plots.trace(evidence, reals[np.argmax(evidence.rhat[reals])])
    yield finding(evidence, "stuck", [], message, advice, panel, chains=len(stuck))


def slow_mixing(evidence: Evidence, columns: np.ndarray) -> Iterator[Finding]:
    if not columns.size:
        return
    columns = columns[np.argsort(evidence.ess[columns], kind="stable")]
    ess, rhat = evidence.ess[columns[0]], evidence.rhat[columns].max()
    message = (
        f"For {evidence.quoted(columns)}, the {evidence.count:,} draws are worth as few as "
        f"{ess:.0f} independent ones, where {evidence.needed_ess} are needed, and R-hat is up to "
        f"{rhat:.3f}."
    )
    if (apart := columns[evidence.stray[columns] >= 0]).size and ess >= evidence.needed_ess:
        message = f"Some chain keeps apart from all the others in {evidence.quoted(apart)}."
    advice = f"`ppl.sample(target_ess={evidence.needed_ess})` draws until there are enough."
    if (share := evidence.flags("reached_max_treedepth").mean()) > MAX_SHARE_AT_FULL_DEPTH:
        message += f" {share:.0%} of the trajectories were cut off at the maximum tree depth."
        advice += " Raise `max_treedepth`, and centre and scale the predictors."
    flat = np.array(list(filter(evidence.has_flat_prior, columns)), int)
    if (flat := flat[is_adrift(evidence, flat)]).size:
        advice += f" Give {evidence.quoted(flat)} a proper prior: a flat one may leave it loose."
    panel = plots.trace(evidence, columns[0])
    yield finding(evidence, "slow_mixing", columns, message, advice, panel, ess=ess, rhat=rhat)
