"""Forward draws of a model's variables, from its prior or given a fit."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ppl.definition import imputation
from ppl.definition.alignment import check_lengths
from ppl.definition.ancestry import ancestors
from ppl.definition.checks import DataChecker
from ppl.definition.entries import Observed, Random
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import Rewriter
from ppl.distributions.stacks import Stacks
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.errors import about
from ppl.model.core import Model
from ppl.prediction.chunks import run_in_chunks
from ppl_core.graph.node import Node


class Simulation:
    """Draws the variables `names` as `rewrite` has them, given the leaves that `is_given` picks.

    The variables `also` are drawn with them, but not returned.
    """

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        rewrite: Rewriter,
        is_given: Callable[[Node], bool] = lambda _: False,
        also: Sequence[str] = (),
    ) -> None:
        self._asked, wanted = names, {*names, *also}
        hidden = {name: entry for name, entry in model.hidden.items() if name in wanted}
        entries = model.entries | hidden
        self._names = [name for name in entries if name in wanted]
        needed = ancestors(model, {*wanted, *[entry.series for entry in hidden.values()]})
        check_lengths([e for e in model.written.values() if e.name in needed], model.dimensions)
        outputs = []
        for name in self._names:
            entry = entries[name]
            with about(name, entry.origin):
                outputs.append(rewrite(entry.node))
        self._sampler = ForwardSampler(outputs, is_given, rewrite)
        self.given = self._sampler.given
        self.drawn = {slot.name for slot in self._sampler.drawn}
        checker = DataChecker(rewrite)
        for entry in model.written.values():
            if entry.name in self.drawn:
                with about(entry.name, entry.origin):
                    checker.check_predictors(entry)

    def run(
        self,
        given: Stacks,
        count: int,
        seed: Sequence[int],
        title: str = "",
        progressbar: bool = False,
    ) -> Mapping[str, np.ndarray]:
        arrays = run_in_chunks(
            self._sampler,
            self._names,
            given,
            count,
            seed=seed,
            title=title,
            progressbar=progressbar,
        )
        return {name: arrays[name] for name in self._asked}


def parts_of(model: Model, entry: Observed) -> tuple[np.ndarray, Node, Node] | None:
    """Return the mask of a variable's missing values, and its seen and its missing part."""
    missing = imputation.find(entry)
    if missing is None or entry.name + "_unobserved" not in model.entries:
        return None
    events = imputation.by_event(entry, missing)
    seen, absent = (model.entries[entry.name + x].node for x in ("_observed", "_unobserved"))
    return missing if events is None else events, seen, absent


def _states(entry: Random, rewrite: Rewriter) -> Node:
    series = entry.distribution.rewritten(rewrite)
    assert isinstance(series, HiddenSeries)
    return series.states_given(rewrite(entry.node))


def prior_rewriter(model: Model) -> Rewriter:
    """Return a rewriter under which each variable is drawn from its distribution."""
    rewrite = Rewriter(specialise=True)
    for entry in model.written.values():
        for alias in entry.aliases:
            rewrite.deferred[alias] = functools.partial(rewrite, entry.node)
        if isinstance(entry, Random) and entry.states is not None:
            rewrite.deferred[entry.states.node] = functools.partial(_states, entry, rewrite)
        if isinstance(entry, Observed) and (parts := parts_of(model, entry)):
            mask, seen, absent = parts
            rewrite.deferred[seen] = functools.partial(rewrite, imputation.take(entry.node, ~mask))
            rewrite.deferred[absent] = functools.partial(rewrite, imputation.take(entry.node, mask))
    return rewrite
