"""Which parameter left its domain, or which solver gave up, where trajectories ended."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl.definition.entries import Observed, Random
from ppl.distributions.domains import Domain, Range
from ppl.lowering.debugging import At, broken_rules, failures_in
from ppl.lowering.points import Values
from ppl.planning.plan import Plan
from ppl_core.graph.node import Node, scalar_of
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


def _broken_rules(plan: Plan, entry: Random, at: At) -> list[tuple[Node, dict[str, str]]]:
    distribution = entry.distribution
    broken = list(broken_rules(distribution, at))
    if broken or not isinstance(entry, Observed) or plan.position.discrete:
        outright = [x for x in broken if x.is_outright]
        return [(x.node, {"rule": x.rule, "remedy": _remedy(x.domain)}) for x in outright]
    support = distribution.support_given(**distribution.params)
    inside = support.contains(entry.node)
    ends = [support.lower, support.upper] if isinstance(support, Range) else []
    holds, *bounds = at(inside, *[x for x in ends if x is not None])
    if holds.all() or any(np.isnan(x).any() for x in bounds):
        return []
    rule = f"each observation must be {support.description}"
    remedy = "write the bound as the most extreme observation and a positive gap"
    return [(inside, {"rule": rule, "remedy": remedy})]


def _causes(plan: Plan, values: Values) -> Iterator[dict[str, Any]]:
    lowered = plan.lowered
    at, failed = At(lowered, values), set[Node]()
    for name in plan.terms:
        entry, term = lowered.entries[name], lowered.terms[name]
        failures = list(failures_in(term, at))
        # One solve may serve several variables, but it ended each trajectory once.
        found = [
            (x, {"failure": f.what, "remedy": f.remedy}) for x, f in failures if x not in failed
        ]
        failed.update([x for x, _ in failures])
        if not failures and isinstance(entry, Random) and not np.isfinite(at(term)[0]).all():
            found = _broken_rules(plan, entry, at)
        for node, cause in found:
            leaves = set(variables_of([lowered.rewrite(node)]))
            unknowns = [k for k, x in lowered.values.items() if x in leaves]
            yield {"variable": name, **cause, "unknowns": unknowns}


def left_domains(plan: Plan, states: Sequence[ChainState]) -> list[dict[str, Any]]:
    """Describe each rule broken and each failure met, with an estimate of how many `exits`."""
    leaving = sorted((x for x in states if x.exits), key=lambda x: -x.exits)
    examined, total = leaving[:_MOST_CHAINS], sum(x.exits for x in leaving)
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for state in examined:
        share = state.exits / sum(x.exits for x in examined)
        for cause in _causes(plan, plan.values_at(state.arrays["last_exit"])):
            key = (cause["variable"], cause.get("rule") or cause["failure"])
            known = found.setdefault(key, cause | {"exits": 0})
            known["exits"] += round(share * total)
    return sorted(found.values(), key=lambda cause: -cause["exits"])
