"""Which parameter left its domain, where trajectories ended at a density of 0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl.definition.entries import Observed, Random
from ppl.distributions.domains import Domain, Range
from ppl.lowering.debugging import At, broken_rules
from ppl.lowering.points import Values
from ppl.planning.plan import Plan
from ppl_core.graph.node import scalar_of
from ppl_core.graph.walk import variables_of
from samplers import ChainState

_MOST_CHAINS = 8
_BOUNDED_PRIOR = "give the unknowns priors that keep it there"


def _remedy(domain: Domain | None) -> str:
    ends = (domain.lower, domain.upper) if isinstance(domain, Range) else ()
    link = {(0, 1): "invlogit", (0, None): "exp"}.get(
        tuple([x if x is None else scalar_of(x) for x in ends])  # type: ignore[arg-type]
    )
    if link is None:
        return _BOUNDED_PRIOR
    return f"pass it through a link, such as `ppl.math.{link}`, or {_BOUNDED_PRIOR}"


def _causes(plan: Plan, values: Values) -> Iterator[dict[str, Any]]:
    lowered = plan.lowered
    at = At(lowered, values)
    for name in plan.terms:
        entry = lowered.entries[name]
        if not isinstance(entry, Random) or np.isfinite(at(lowered.terms[name])[0]).all():
            continue
        distribution = entry.distribution
        broken = list(broken_rules(distribution, at))
        found = [(x.node, x.rule, _remedy(x.domain)) for x in broken if x.is_outright]
        if not broken and isinstance(entry, Observed) and not plan.position.discrete:
            support = distribution.support_given(**distribution.params)
            inside = support.contains(entry.node)
            ends = [support.lower, support.upper] if isinstance(support, Range) else []
            holds, *bounds = at(inside, *[x for x in ends if x is not None])
            if not holds.all() and not any(np.isnan(x).any() for x in bounds):
                rule = f"each observation must be {support.description}"
                remedy = "write the bound as the most extreme observation and a positive gap"
                found = [(inside, rule, remedy)]
        for node, rule, remedy in found:
            leaves = set(variables_of([lowered.rewrite(node)]))
            unknowns = [k for k, x in lowered.values.items() if x in leaves]
            yield {"variable": name, "rule": rule, "remedy": remedy, "unknowns": unknowns}


def left_domains(plan: Plan, states: Sequence[ChainState]) -> list[dict[str, Any]]:
    """Describe each rule that trajectories broke, with an estimate of how many `exits` did."""
    leaving = sorted((x for x in states if x.exits), key=lambda x: -x.exits)
    examined, total = leaving[:_MOST_CHAINS], sum(x.exits for x in leaving)
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for state in examined:
        share = state.exits / sum(x.exits for x in examined)
        for cause in _causes(plan, plan.values_at(state.arrays["last_exit"])):
            known = found.setdefault((cause["variable"], cause["rule"]), cause | {"exits": 0})
            known["exits"] += round(share * total)
    return sorted(found.values(), key=lambda cause: -cause["exits"])
