"""A model's tensors as functions of a fit's draws, under the data as it is now."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

import numpy as np

from ppl.definition.entries import Computed, Free, Observed
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import Rewriter, is_random
from ppl.errors import about
from ppl.model.core import Model
from ppl.prediction.chunks import run_in_chunks
from ppl.prediction.draws import Draws
from ppl.prediction.fitted import Fitted
from ppl.prediction.groups import Groups
from ppl.prediction.matching import moved
from ppl.prediction.staleness import refuse_other_inputs
from ppl.prediction.standardising import keep_statistics
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.walk import substitute, variables_of

Outputs = Callable[[Rewriter], Mapping[str, Node]]
_REMEDY = "`sample_posterior_predictive` draws what a posterior lacks"


class _Evaluation:
    def __init__(self, model: Model, draws: Draws) -> None:
        self.fitted = fitted = Fitted(model, draws)
        self._groups = groups = Groups(fitted)
        self.rewrite = rewrite = Rewriter(specialise=True)
        for entry in model.entries.values():
            for alias in entry.aliases:
                rewrite.deferred[alias] = functools.partial(rewrite, entry.node)
            if isinstance(entry, Observed) or (
                isinstance(entry, Computed) and is_random(entry.node)
            ):
                rewrite.deferred[entry.node] = functools.partial(self._observations, entry)
        kept = [e for e in model.written.values() if isinstance(e, Free) and e.name in draws]
        shifted = {e.name: e for e in kept if groups.has_moved(e)}
        others = [e.name for e in fitted.observed if fitted.has_other_observations(e)]
        if fitted.changed or fitted.intervened or shifted or others or fitted.has_other_dims:
            keep_statistics(fitted, rewrite, {*shifted, *others}, ())
            groups.keep_running_states(rewrite, shifted)
        self._refusals = refuse_other_inputs(fitted, rewrite)

    def _observations(self, entry: Observed | Computed) -> Node:
        value = entry.observations if isinstance(entry, Observed) else entry.expression
        with about(entry.name, entry.origin):
            if isinstance(entry, Observed) and entry.bounds is not None:
                raise ValueError(f"its values are known only within bounds; {_REMEDY}")
            return ops.cast(self.rewrite(value), entry.node.dtype)

    def draws_of(self, leaf: Node) -> Node:
        fitted = self.fitted
        if leaf.name is None or leaf.name not in fitted.draws:
            subject = repr(leaf.name) if leaf.name else "a `.dist()` in the expression"
            raise ValueError(f"the draws lack {subject}, which is needed here; {_REMEDY}")
        entry = fitted.model.entry(leaf)
        for whole in fitted.observed:
            if entry.name == whole.name + "_unobserved" and fitted.has_other_observations(whole):
                raise ValueError(
                    f"the draws impute other observations of {whole.name!r}: leave out the rows "
                    f"with missing values; {_REMEDY}"
                )
        if entry.name in self._refusals:
            self._refusals[entry.name]()
        matches = self._groups.matches(entry)
        for match in matches:
            if not match.known.all():
                raise ValueError(
                    f"the draws of {entry.name!r} lack new elements along {match.subject}: draw "
                    "them by naming it, and the other unknowns, in the `var_names=` of "
                    "`sample_posterior_predictive`, and pass on the group that this returns"
                )
        return moved(fitted.stand_in(entry), matches)


def evaluate_draws(
    model: Model, draws: Draws, build: Outputs, title: str, progressbar: bool
) -> Mapping[str, np.ndarray]:
    """Return a stack of values of each tensor that `build` makes, one for each draw.

    It gets a rewriter that puts in the data, the observations, and the fit's centres and scales.
    """
    plan = _Evaluation(model, draws)
    outputs = build(plan.rewrite)
    leaves = [x for x in variables_of(outputs.values()) if not plan.fitted.is_stand_in(x)]
    placed = substitute(list(outputs.values()), {leaf: plan.draws_of(leaf) for leaf in leaves})
    sampler = ForwardSampler(placed, lambda _: True)
    given = plan.fitted.stacks(sampler.given)
    return run_in_chunks(
        sampler, list(outputs), given, draws.count, title=title, progressbar=progressbar
    )
