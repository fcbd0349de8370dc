"""Deciding which variables keep their posterior draws, and which are drawn or computed anew."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import Rewriter, random_variable
from ppl.distributions.shapes import now
from ppl.errors import about, user_stacklevel
from ppl.model import gaps
from ppl.model.alignment import check_lengths
from ppl.model.ancestry import ancestors, descendants
from ppl.model.checks import DataChecker
from ppl.model.core import Model
from ppl.model.entries import Computed, Entry, Free, Given, Observed
from ppl.model.lowering import conditioned
from ppl.prediction.chunks import run_in_chunks
from ppl.prediction.draws import Draws
from ppl_core.graph.node import Node, Slot, variable

_REMEDY = "name it in `sample_vars=` to draw it anew from its prior, or keep its dimensions"


class Simulation:
    """Forward draws of the variables `names`, given `draws` of others.

    `redrawn` variables ignore their draws and `frozen` ones keep them. `changed` names the data
    that differs from the fit's. With `keep_observed`, observed variables are their observations.
    """

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        draws: Draws | None = None,
        *,
        redrawn: Collection[str] = (),
        frozen: Collection[str] = (),
        changed: Collection[str] = (),
        keep_observed: bool = False,
    ) -> None:
        self._model, self._asked, self._draws = model, names, draws
        # In the model's order, which then decides the order of the random numbers.
        wanted = set(names)
        self._names = names = [name for name in model.entries if name in wanted]
        self._reusable: dict[Slot, Entry] = {}
        self._parts: dict[str, Node] = {}
        self._outdated: set[str] = set()
        needed = ancestors(model, names)
        check_lengths([e for e in model.written.values() if e.name in needed], model.dimensions)
        if keep_observed:
            self._rewrite = conditioned(model.entries.values())
            self._reusable = {e.node.attr: e for e in model.of_kind(Free) if self._has(e.name)}
        else:
            self._rewrite = Rewriter(specialise=True)
            self._plan(set(redrawn), set(frozen), set(changed))
        outputs = []
        for name in names:
            entry = model.entries[name]
            with about(name, entry.origin):
                outputs.append(self._rewrite(self._parts.get(name, entry.node)))
        self._sampler = ForwardSampler(outputs, lambda x: x.attr in self._reusable, self._rewrite)
        self.reused = [self._reusable[leaf.attr] for leaf in self._sampler.given]

        checker, drawn = DataChecker(), {slot.name for slot in self._sampler.drawn}
        if unfitted := drawn & self._outdated:
            warnings.warn(
                f"{sorted(map(str, unfitted))} are drawn from their priors, since the draws lack "
                "them: keep them in `var_names=` when you sample, or name them in `sample_vars=`",
                stacklevel=user_stacklevel(),
            )
        for entry in model.written.values():
            if entry.name in drawn:
                with about(entry.name, entry.origin):
                    checker.check_predictors(entry)

    def _has(self, name: str) -> bool:
        return self._draws is not None and name in self._draws

    def _fitted(self) -> list[str]:
        """Name the variables whose observations the draws were fitted to."""
        data = None if self._draws is None else self._draws.observed_data
        names = [] if data is None else list(data.data_vars)
        return [k for k in self._model.written if k in names or k + "_observed" in names]

    def _plan(self, redrawn: set[str], frozen: set[str], changed: set[str]) -> None:
        model, written = self._model, self._model.written
        observed = {name for name, entry in written.items() if isinstance(entry, Observed)}
        lacking = {k for k, e in written.items() if isinstance(e, Free) and not self._has(k)}
        # A deterministic that was kept without its parents, by `var_names=`, is still known.
        known = descendants(model, lacking, through_random=False) if self._draws else set()
        volatile = descendants(model, redrawn | changed | observed, through_random=False) | redrawn
        outdated = [
            name
            for name in (known & volatile) - frozen - redrawn
            if isinstance(written[name], Computed) and self._has(name)
        ]
        self._outdated = (ancestors(model, outdated + self._fitted()) & lacking) - redrawn
        unsure = redrawn | changed
        if self._draws is not None and self._draws.constant_data is None:
            unsure |= {name for name, entry in written.items() if isinstance(entry, Given)}
        unsure |= descendants(model, unsure)
        for name, entry in written.items():
            value = entry.node
            if isinstance(entry, Free) and self._has(name) and name not in redrawn:
                self._reusable[entry.node.attr] = entry
            elif name in frozen or (
                isinstance(entry, Computed) and name in known - volatile and self._has(name)
            ):
                value = self._stand_in(entry)
            elif isinstance(entry, Observed) and name + "_unobserved" in model.entries:
                value = self._with_gaps(entry, may_reuse=name not in unsure)
            for node in (entry.node, *entry.aliases):
                if node is not value:
                    with about(name, entry.origin):
                        self._rewrite.replacements[node] = self._rewrite(value)

    def _stand_in(self, entry: Entry) -> Node:
        """Return a leaf for a variable's draws, shaped as they are."""
        assert self._draws is not None
        leaf = variable(entry.name, self._draws.own_shape(entry.name), entry.node.dtype)
        self._reusable[leaf.attr] = Entry(name=entry.name, node=leaf, dims=entry.dims)
        return leaf

    def _with_gaps(self, entry: Observed, may_reuse: bool) -> Node:
        """Draw a variable with gaps anew, but for the imputed values, if they still apply."""
        missing: np.ndarray = gaps.find(entry)  # type: ignore[assignment]
        events = gaps.by_event(entry, missing)
        mask = missing if events is None else events
        whole = random_variable(entry.distribution, entry.name)
        imputed = self._model.entries[entry.name + "_unobserved"]
        present, absent = gaps.take(whole, ~mask), gaps.take(whole, mask)
        if may_reuse and events is not None and self._imputes(entry, imputed):
            absent = self._stand_in(imputed)
            whole = gaps.join(present, absent, mask)
        self._parts |= {entry.name + "_observed": present, imputed.name: absent}
        return whole

    def _imputes(self, whole: Observed, imputed: Entry) -> bool:
        draws = self._draws
        if draws is None or imputed.name not in draws or draws.has_other_gaps(whole):
            return False
        return draws.own_shape(imputed.name) == now(imputed.node.shape)

    def run(
        self, count: int, seed: Sequence[int], title: str = "", progressbar: bool = False
    ) -> Mapping[str, np.ndarray]:
        given = {}
        if self._draws is not None:
            for leaf, entry in zip(self._sampler.given, self.reused, strict=True):
                given[leaf.attr] = self._draws.stack(self._model, entry, _REMEDY)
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
