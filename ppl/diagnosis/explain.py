"""`explain`: which checks run, and which findings make others redundant."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ppl.diagnosis import plots, wandering
from ppl.diagnosis.conflicts import conflicts
from ppl.diagnosis.curvature import Curvature, left_domains
from ppl.diagnosis.evidence import Evidence, in_words
from ppl.diagnosis.modes import modes
from ppl.diagnosis.report import Explanation, Finding, finding
from ppl.diagnosis.ridges import ridges
from ppl.sampling.convergence import (
    MAX_PARETO_K,
    MAX_RHAT,
    MAX_SHARE_AT_FULL_DEPTH,
    MIN_DRAWS,
    are_explained,
)
from ppl.sampling.tempering_checks import is_tempered, mode_weights, tempering_problems
from samplers.progress import counting

_CRIPPLING_SHARE = 0.05
_STAGES = 5
_ALIKE = 0.8
"""Modes that differ only in their labels have the same weight."""


def explain(
    fit: Any, *, var_names: Sequence[str] | str | None = None, progressbar: bool = True
) -> Explanation:
    """Say in plain words what went wrong in a fit, by variable, and what to try.

    It reads only the result, so it works on a saved one too. It looks at the free variables, or
    at `var_names`. The answer prints as text or HTML, lists its `findings`, and has a `plot()`.
    Progress is shown only if it takes long.
    """
    evidence = Evidence(fit, var_names)
    if "pareto_k" in evidence.attrs:
        return _of_approximation(evidence)
    if evidence.length < MIN_DRAWS:
        message = f"{evidence.length} draws a chain cannot show whether a fit is sound."
        advice = f"Take at least {MIN_DRAWS}, and better 1,000."
        return Explanation((finding(evidence, "too_few_draws", [], message, advice),), ())

    notes: list[str] = []
    with np.errstate(all="ignore"):  # degenerate draws are what is being looked for
        evidence.measure(progressbar)
        with counting("Seeking causes", _STAGES, "stages", progressbar) as advance:
            if is_tempered(evidence.attrs):
                findings = tuple(_of_tempering(fit, evidence, notes))
            else:
                findings = tuple(_findings(evidence, notes, advance))
    summary = (
        f"Checked {evidence.count:,} draws of {len(evidence.columns):,} "
        f"element{'s' * (len(evidence.columns) != 1)}: {evidence.divergences:,} divergent, "
        f"smallest ESS {evidence.ess.min(initial=np.inf):,.0f}, "
        f"largest R-hat {evidence.rhat.max(initial=1):#.4g}."
    )
    if evidence.chains == 1 and not is_tempered(evidence.attrs):
        summary += " One chain seldom shows other modes: run several."
    return Explanation(findings, (*notes, summary), plots.overview(evidence))


def _findings(
    evidence: Evidence, notes: list[str], advance: Callable[[int], object]
) -> Iterator[Finding]:
    if found := list(wandering.runaways(evidence)):
        yield from found  # all else follows from it
        return
    yield from left_domains(evidence)
    if sum(cause["exits"] for cause in evidence.left_domains) > _CRIPPLING_SHARE * evidence.count:
        return  # an edge that is met so often looks like a funnel, and stalls the chains
    stuck = list(wandering.stuck_chains(evidence))
    yield from _of_sampling(evidence, stuck, notes, advance)
    advance(1)
    if not stuck:
        yield from conflicts(evidence)
    advance(1)


def _of_sampling(
    evidence: Evidence, stuck: list[Finding], notes: list[str], advance: Callable[[int], object]
) -> Iterator[Finding]:
    if not evidence.is_continuous.any():
        yield from stuck or wandering.slow_mixing(evidence, np.flatnonzero(evidence.is_slow))
        return
    yield from stuck
    split = list(modes(evidence))
    yield from split
    advance(1)

    def named_in(findings: Sequence[Finding]) -> np.ndarray:
        mask = np.zeros(len(evidence.columns), bool)
        for name in {name for x in findings for name in x.variables}:
            mask[evidence.columns.of(name)] = True
        return mask

    curvature = Curvature(evidence)
    funnels = [] if split else list(curvature.funnels())
    advance(1)
    loose = [] if stuck else list(ridges(evidence, named_in(split + funnels), notes))
    yield from loose + funnels
    advance(1)
    has_cause = funnels or stuck or are_explained(evidence.left_domains, evidence.divergences)
    if not has_cause:
        if not curvature.is_negligible:
            yield from curvature.other_divergences()
        else:
            notes.append(
                "So few divergences seldom matter; `target_accept=0.95` usually removes them."
            )
    if not (stuck or split or funnels):
        yield from wandering.slow_mixing(
            evidence, np.flatnonzero(evidence.is_slow & ~named_in(loose))
        )
    if not evidence.is_slow.any() and (high := np.flatnonzero(evidence.rhat > MAX_RHAT)).size:
        notes.append(
            f"R-hat is just above {MAX_RHAT} for {evidence.quoted(high)}, but the ESS is ample. "
            "That is usually chance; more draws would settle it."
        )
    share = evidence.flags("reached_max_treedepth").mean()
    if share > MAX_SHARE_AT_FULL_DEPTH and not evidence.is_slow.any():
        notes.append(
            f"{share:.0%} of the trajectories reached the maximum tree depth, which costs time "
            "but does not bias the fit."
        )


def _of_tempering(fit: Any, evidence: Evidence, notes: list[str]) -> Iterator[Finding]:
    """Particles have no trajectories, and modes that are weighed are no fault."""
    problems = list(tempering_problems(fit))
    if not problems and (slow := np.flatnonzero(evidence.is_slow)).size:
        problems = [(f"too few particles differ in {evidence.quoted(slow)}", "take more `draws`")]
    for texts in problems:
        message, advice = (f"{text[0].upper()}{text[1:]}." for text in texts)
        yield finding(evidence, "tempering", [], message, advice)
    if len(weights := mode_weights(fit)) > 1:
        listed = in_words([f"{x:.2f}" for x in weights])
        notes.append(f"There are {len(weights)} modes, of weight {listed}: see `ppl.smc.modes`.")
        if weights[1] > _ALIKE * weights[0]:
            yield from (x for x in modes(evidence) if x.kind == "label_switching")
    elif evidence.is_continuous.any():
        yield from ridges(evidence, np.zeros(len(evidence.columns), bool), notes)
    yield from conflicts(evidence)


def _of_approximation(evidence: Evidence) -> Explanation:
    k = float(evidence.attrs["pareto_k"])
    note = f"These draws are of an approximation, so only its Pareto k, {k:.2f}, was checked."
    message = f"Pareto k is above {MAX_PARETO_K}: it misses much of the posterior's mass."
    poor = finding(evidence, "approximation", [], message, "Use `ppl.sample`.", pareto_k=k)
    return Explanation((poor,) if k > MAX_PARETO_K else (), (note,))
