"""Priors of infinite mass, which have no draws and under which the data have no probability."""

from __future__ import annotations

from ppl.definition import imputation
from ppl.definition.core import Definition
from ppl.definition.entries import Free, Random
from ppl.distributions.base import Distribution
from ppl.distributions.continuous.uniform import Flat
from ppl.distributions.multivariate.spatial import ICAR
from ppl.lowering.debugging import members


def _fault(member: Distribution) -> str | None:
    if isinstance(member, Flat):
        return type(member).__name__
    if isinstance(member, ICAR) and member.areas.islands > 1:
        return f"ICAR on {member.areas.islands} separate parts"
    return None


def improper_priors(model: Definition) -> dict[str, str]:
    """Map each variable whose prior is improper to the family that makes it so.

    That may be a part, such as the `init_dist` of a walk. A user's `logp` is taken to be proper.
    """
    found = {}
    for entry in model.written.values():
        if not isinstance(entry, Random):
            continue
        if isinstance(entry, Free) or imputation.unseen(entry) is not None:
            faults = filter(None, map(_fault, members(entry.distribution)))
            if fault := next(faults, None):
                found[entry.name] = fault
    return found


def refuse_improper(model: Definition, consequence: str) -> None:
    """Raise if a prior is improper. `consequence` follows "so" in the message."""
    if found := improper_priors(model):
        listed = ", ".join(f"{name!r} ({fault})" for name, fault in found.items())
        raise ValueError(
            f"the prior of {listed} is improper, so {consequence}: give it a proper prior"
        )
