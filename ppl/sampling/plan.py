"""What is compiled to sample a model, and kept for as long as model and data stay as they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions.leaves import random_leaves
from ppl.errors import SamplingError
from ppl.model.core import Model
from ppl.model.entries import UNSET, Computed, Free
from ppl.model.lowering import Lowered, Position
from ppl.model.points import Start, by_name
from ppl.results.layout import layout_of
from ppl_core.graph.node import FLOAT
from ppl_core.graph.walk import variables_of


def drawn_afterwards(lowered: Lowered) -> set[str]:
    """Find the discrete unknowns that nothing observed depends on, and all that depend on them.

    They sum to one, so the sampler can leave them out and forward draws of them are exact.
    """
    if all(x.dtype == FLOAT for x in lowered.values.values()):
        return set()
    owner = {x: name for name, x in lowered.values.items()}
    uses = {
        name: {owner[x] for x in variables_of(lowered.all_terms([name]))} for name in lowered.terms
    }
    barren: set[str] = set()
    for entry in reversed(lowered.free):
        children = {name for name, parents in uses.items() if entry.name in parents} - {entry.name}
        is_plain = entry.extra_transform is None and entry.default_transform in (UNSET, None)
        if is_plain and hasattr(entry.distribution, "random") and children <= barren:
            barren.add(entry.name)
    later: set[str] = set()
    for entry in lowered.free:
        if entry.name in barren and (entry.node.dtype != FLOAT or uses[entry.name] & later):
            later.add(entry.name)
    return later


class Plan:
    """The two programs of a run: the density, and from a position to what a result keeps.

    `wanted` names the variables of the posterior. The sampler keeps those in `layout.names`,
    and those in `later` are then drawn from them. With `keep_free` it keeps every free variable.
    """

    def __init__(
        self,
        model: Model,
        var_names: Sequence[str] | None,
        keep_free: bool,
        transformed: bool,
        device: str,
    ) -> None:
        lowered = self.lowered = model.lowered
        left_out = drawn_afterwards(lowered)
        self.position = Position(lowered, left_out)
        self._refuse_unsupported()
        self.terms = [name for name in lowered.terms if name not in left_out]
        self.density = self.position.density(lowered.all_terms(self.terms), device)
        self.density.prefetch()

        self.wanted = self._wanted(model, var_names)
        outputs = {name: lowered.natural(name) for name in self.wanted}
        self.shapes = {name: x.static_shape for name, x in outputs.items()}
        sampled = set(self.position.values.values())
        self.later: list[str] = []
        if left_out or random_leaves(outputs.values()):
            self.later = [
                k for k, x in outputs.items() if not sampled.issuperset(variables_of([x]))
            ]
        outputs = {name: x for name, x in outputs.items() if name not in self.later}
        if keep_free or self.later:
            outputs |= {name: lowered.natural(name) for name in self.position.values}
        if transformed:
            values = {str(x.name): x for k, x in self.position.values.items() if x.name != k}
            outputs |= values
            self.wanted += list(values)
        self.shapes |= {name: x.static_shape for name, x in outputs.items()}
        self.variables = self.position.program(list(outputs.values()), device)
        self.variables.prefetch()

        self.layout = layout_of(model, outputs)
        self._start = Start(lowered)

    def _refuse_unsupported(self) -> None:
        if self.position.discrete:
            raise NotImplementedError(
                f"NUTS cannot move the discrete variables {list(self.position.discrete)}, on which "
                "other terms depend: sum them out, with `ppl.Mixture` or `ppl.math.logsumexp`"
            )
        if not self.position.size:
            raise SamplingError(
                "the model has no continuous free variables to sample; "
                "`ppl.sample_prior_predictive` draws from a model without any"
            )

    @staticmethod
    def _wanted(model: Model, var_names: Sequence[str] | None) -> list[str]:
        if var_names is None:
            return [entry.name for entry in (*model.of_kind(Free), *model.of_kind(Computed))]
        entries = model.select(var_names)
        if not entries:
            raise ValueError("`var_names` must name at least one variable")
        for entry in entries:
            if not isinstance(entry, Free | Computed):
                raise ValueError(
                    f"`var_names` takes free variables and deterministics, not {entry.name!r}"
                )
        return [entry.name for entry in entries]

    def _start_from(self, model: Model, initvals: Mapping[Any, Any] | None) -> Start:
        if initvals is None:
            return self._start
        value_names = {x.name for x in self.lowered.values.values()}
        point = {}
        for name, value in by_name(initvals).items():
            entry = None if name in value_names else model.entry(name)
            if not isinstance(entry, Free | Computed | None):  # a result's draw has deterministics
                raise ValueError(f"`initvals` has {name!r}, which is not a free variable")
            point[entry.name if entry else name] = value
        return Start(self.lowered, point)

    def initial_points(
        self, model: Model, initvals: Any, seed: int, chain_ids: Sequence[int]
    ) -> np.ndarray:
        """Return one position, or one for each chain that depends on the seed and its id alone."""
        if not isinstance(initvals, list | tuple):
            start = self._start_from(model, initvals)
            if not start.is_random:
                return self.position.pack(start.values())
            starts = [start] * len(chain_ids)
        elif len(initvals) == len(chain_ids):
            starts = [self._start_from(model, point) for point in initvals]
        elif len(initvals) > max(chain_ids) >= len(chain_ids):
            starts = [self._start_from(model, initvals[i]) for i in chain_ids]
        else:
            raise ValueError(f"`initvals` has {len(initvals)} points for {len(chain_ids)} chains")
        pairs = zip(starts, chain_ids, strict=True)
        return np.array([self.position.pack(start.values([seed, i])) for start, i in pairs])
