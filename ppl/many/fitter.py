"""Fitting a few data sets, in this process: their jobs are stacked, run, and summarised."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import samplers
from ppl.many.datasets import Dataset
from ppl.many.outcomes import STATS, Outcome, summarise, worst_of
from ppl.many.variants import Variant, Variants
from ppl.model.core import Model
from ppl.results import container
from ppl.results.fit import build_result
from ppl.results.layout import layout_of
from ppl.sampling.extras import POINTWISE, add_extras
from ppl.sampling.request import Request
from ppl.sampling.run import explained
from ppl_core import forks
from ppl_core.cuda.bindings import CudaError
from ppl_core.native import CannotCompileError
from samplers import executors, stacks

_STACK_BYTES = {True: 16 << 20, False: 1 << 30}
"""On a CPU, and on a GPU."""
_FAULTS_OF_THE_MACHINE = (CannotCompileError, CudaError)
"""They would stop every other data set too."""


class Order(NamedTuple):
    """All that a worker needs, apart from the data sets."""

    model: Model
    request: Request
    summaries_only: bool


class _Member(NamedTuple):
    dataset: Dataset
    variant: Variant
    job: samplers.Job


class Fitter:
    """Several threads may use it at once. They take turns at the plans."""

    def __init__(self, order: Order) -> None:
        self._order, self._variants = order, Variants(order.model, order.request)
        self._lock = forks.Lock()
        self._has_announced = False

    def fit(
        self, datasets: Sequence[Dataset], cores: int, should_stop: Callable[[], bool]
    ) -> Iterator[Outcome]:
        """Yield an outcome for each, in any order, until it `should_stop`."""
        waiting = deque(datasets)
        while waiting and not should_stop():
            with self._lock:  # for a whole stack, so that threads do not keep trading Python
                forms, failures = self._take(waiting, should_stop)
            yield from failures
            while forms:
                yield from self._run(forms.popitem()[1], cores, should_stop)

    def _take(
        self, waiting: deque[Dataset], should_stop: Callable[[], bool]
    ) -> tuple[dict[Hashable, list[_Member]], list[Outcome]]:
        """Prepare as many as a stack has room for."""
        forms: dict[Hashable, list[_Member]] = defaultdict(list)
        failures, room = [], _STACK_BYTES[self._order.request.device == "cpu"]
        while waiting and room > 0 and not should_stop():
            try:
                member = self._prepare(dataset := waiting.popleft())
            except Exception as error:
                failures.append(_failure(dataset, error))
            else:
                forms[stacks.form_of(member.job)].append(member)
                room -= stacks.bytes_of(member.job)
        return forms, failures

    def _prepare(self, dataset: Dataset) -> _Member:
        request, variant = self._order.request, self._variants.holding(dataset)
        if variant.plan.discrete and not self._has_announced:
            self._has_announced = True
            variant.plan.discrete.announce()
        return _Member(dataset, variant, variant.job(dataset.key.seed(request.settings.seed)))

    def _run(
        self, members: list[_Member], cores: int, should_stop: Callable[[], bool]
    ) -> Iterator[Outcome]:
        try:
            results = stacks.run([member.job for member in members], cores, should_stop)
        except Exception as error:
            if len(members) == 1:
                yield _failure(members[0].dataset, self._explained(error, members[0]))
                return
            # Halving finds the one at fault. The others draw what they would have drawn.
            for half in (members[: len(members) // 2], members[len(members) // 2 :]):
                yield from self._run(half, cores, should_stop)
            return
        if results is None:
            return
        summaries = [summarise(values) for values in results.values()]
        for row, member in enumerate(members):
            try:
                yield self._outcome(member, results, row, [x[row] for x in summaries])
            except Exception as error:
                yield _failure(member.dataset, error)

    def _explained(self, error: Exception, member: _Member) -> Exception:
        if not isinstance(error, samplers.NoStartingPointError):
            return error
        with self._lock:
            member.variant.take(member.dataset)
            return explained(error, member.variant.plan, member.job)

    def _outcome(
        self, member: _Member, results: stacks.Results, row: int, summaries: list[np.ndarray]
    ) -> Outcome:
        dataset, variant, _ = member
        plan, draws = variant.plan, results.draws(row)
        stats = draws.stats
        if plan.arguments.has_matrices:
            with self._lock:
                variant.take(dataset)
                plan.check_ends(results.whole(row).states)
        summary = dict(zip(plan.layout.names, summaries, strict=True))
        groups = {"posterior": dict(zip(plan.layout.names, draws.values, strict=True))}
        if plan.later or not self._order.request.extras.keys().isdisjoint(POINTWISE):
            groups = self._completed(member, results.whole(row))
            summary |= {k: summarise(groups["posterior"][k][None])[0] for k in plan.later}
        moved = [summary[k] for k in (*plan.position.values, *plan.stepped) if k in summary]
        at_full_depth = np.mean(stats.get("reached_max_treedepth", [[0]]), 1).max()
        diagnostics = worst_of(moved or list(summary.values())) | {
            "divergences": int(stats["diverging"].sum()),
            "reached_max_treedepth": float(at_full_depth),
            "tuning_steps": results.tuned[row],
        }
        groups["sample_stats"] = {name: stats[name].copy() for name in STATS}
        groups = {} if self._order.summaries_only else groups
        groups["summary"] = {name: summary[name] for name in plan.wanted}
        groups["labels"] = _labels(variant, dataset, [k for x in groups.values() for k in x])
        return Outcome(dataset.key, groups, diagnostics, plan.layout.dims)

    def _completed(self, member: _Member, result: samplers.Result) -> dict[str, Any]:
        """Add what `sample` computes from the draws."""
        plan, extras = member.variant.plan, self._order.request.extras
        with self._lock:
            model = member.dataset.copy_of(self._order.model)
            fit = build_result(result, layout_of(model, plan.layout.names))
            add_extras(fit, model, plan, member.job.settings.seed, extras, progressbar=False)
        groups = ["posterior", *[name for name in POINTWISE if name in extras]]
        return {k: {v: x.values for v, x in container.group_of(fit, k).items()} for k in groups}


def _labels(variant: Variant, dataset: Dataset, names: list[str]) -> dict[str, np.ndarray]:
    dims, known = variant.plan.layout.dims, variant.model.dimensions
    used = {dim for name in names for dim in dims.get(name, ()) if dim in known}
    labels = {k: dataset.resizing[k][1] if k in dataset.resizing else known[k].labels for k in used}
    return {dim: x for dim, x in labels.items() if x is not None}


def _failure(dataset: Dataset, error: Exception) -> Outcome:
    if isinstance(error, _FAULTS_OF_THE_MACHINE):
        raise error
    return Outcome(dataset.key, error=executors.portable(error, f"while fitting {dataset.key}"))
