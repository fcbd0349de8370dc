"""PyMC's step methods that use no gradient, as `sample(step=...)` takes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ppl.definition.entries import Entry, Free
from ppl.model.core import Model
from ppl.options import warn_ignored
from ppl_core.graph.node import FLOAT
from samplers import HMC, NUTS

_MACHINERY = (
    "S proposal_dist scaling tune tune_interval order transit_p proposal blocked mode "
    "compile_kwargs initial_point w iter_limit lamb tune_drop_fraction"
)


class Metropolis:
    """Update the discrete variables `vars` between transitions, in place of marginalizing them.

    ppl chooses the proposals by the values that a variable can take, so this class and its kin
    all do the same. Continuous variables are left to NUTS, with a warning. With no `vars`, ppl
    treats the discrete ones as it does by default.
    """

    def __init__(self, vars: Any = None, *, model: Model | None = None, **settings: Any) -> None:
        self.vars = vars
        for name in settings:
            if name == "rng":
                raise TypeError("a step has no `rng`: give `random_seed` to `sample`")
            if name not in _MACHINERY.split():
                raise TypeError(f"{type(self).__name__} has no setting {name!r}")
            warn_ignored(name)

    def _entries(self, model: Model) -> Sequence[Entry]:
        listed = self.vars if isinstance(self.vars, list | tuple) else [self.vars]
        entries = model.of_kind(Free) if self.vars is None else model.select(listed)
        for entry in entries:
            if not isinstance(entry, Free):
                raise ValueError(f"a step takes free variables, and {entry.name!r} is not one")
        return entries


class BinaryMetropolis(Metropolis):
    """The same as `Metropolis`, which makes Gibbs steps for a variable with two values."""


class BinaryGibbsMetropolis(Metropolis):
    """The same as `Metropolis`, which makes Gibbs steps for a variable with two values."""


class CategoricalGibbsMetropolis(Metropolis):
    """The same as `Metropolis`, which proposes any other category where there are few."""


class DEMetropolis(Metropolis):
    """The same as `Metropolis`, which leaves continuous variables to NUTS."""


class DEMetropolisZ(Metropolis):
    """The same as `Metropolis`, which leaves continuous variables to NUTS."""


class Slice(Metropolis):
    """The same as `Metropolis`, which leaves continuous variables to NUTS."""


class CompoundStep(list[Any]):
    """Several steps. A plain list does as well."""

    def __init__(self, methods: Sequence[Any]) -> None:
        super().__init__(methods)


def split_steps(model: Model, step: Any) -> tuple[Any, tuple[str, ...]]:
    """Return the step for the continuous variables, if any, and the names of those stepped."""
    steps = step if isinstance(step, list | tuple) else [step]
    others = [x for x in steps if not isinstance(x, Metropolis)]
    names = set()
    for method in [x for x in steps if isinstance(x, Metropolis)]:
        for entry in method._entries(model):
            if entry.node.dtype == FLOAT:
                warn_ignored(f"step={type(method).__name__}(...)")
                others = [replace(x, vars=None) if isinstance(x, NUTS | HMC) else x for x in others]
            elif method.vars is not None:
                names.add(entry.name)
    return (others[0] if len(others) == 1 else others or None), tuple(sorted(names))
