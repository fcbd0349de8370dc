"""Fitting a few data sets, in this process: their jobs are stacked, run, and summarised."""

from __future__ import annotations

import threading
from collections import defaultdict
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
from ppl.sampling.run import check_size, explained
from ppl_core.cuda.bindings import CudaError
from ppl_core.native import NoCompilerError
from samplers import executors, stacks

_STACK_BYTES = {True: 16 << 20, False: 1 << 30}
"""On a CPU, and on a GPU."""
_FAULTS_OF_THE_MACHINE = (NoCompilerError, CudaError)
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
        self._lock = threading.Lock()
        self._has_announced = False

    def fit(
        self, datasets: Sequence[Dataset], cores: int, should_stop: Callable[[], bool]
    ) -> Iterator[Outcome]:
        """Yield an outcome for each, in any order, until it `should_stop`."""
        waiting: dict[Hashable, list[_Member]] = defaultdict(list)
        size, room = 0, _STACK_BYTES[self._order.request.device == "cpu"]
        for dataset in datasets:
            if should_stop():
                return
            try:
                member = self._prepare(dataset)
            except Exception as error:
                yield _failure(dataset, error)
            else:
                waiting[stacks.form_of(member.job)].append(member)
                size += stacks.bytes_of(member.job)
            if size > room or dataset is datasets[-1]:
                size = 0
                while waiting:
                    yield from self._run(waiting.popitem()[1], cores, should_stop)

    def _prepare(self, dataset: Dataset) -> _Member:
        request = self._order.request
        with self._lock:
            variant = self._variants.holding(dataset)
            if variant.plan.discrete and not self._has_announced:
                self._has_announced = True
                variant.plan.discrete.announce()
            check_size(variant.model, variant.plan, request, request.settings.draws)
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
                yield self._outcome(member, results[row], [x[row] for x in summaries])
            except Exception as error:
                yield _failure(member.dataset, error)

    def _explained(self, error: Exception, member: _Member) -> Exception:
        if not isinstance(error, samplers.NoStartingPointError):
            return error
        with self._lock:
            member.variant.take(member.dataset)
            return explained(error, member.variant.plan, member.job)

    def _outcome(
        self, member: _Member, result: samplers.Result, summaries: list[np.ndarray]
    ) -> Outcome:
        dataset, variant, job = member
        plan, stats = variant.plan, result.draws.stats
        with self._lock:
            variant.take(dataset)
            plan.check_ends(result.states)
        summary = dict(zip(plan.layout.names, summaries, strict=True))
        groups = {"posterior": dict(zip(plan.layout.names, result.draws.values, strict=True))}
        if plan.later or not self._order.request.extras.keys().isdisjoint(POINTWISE):
            groups = self._completed(member, result)
            summary |= {k: summarise(groups["posterior"][k][None])[0] for k in plan.later}
        moved = [summary[k] for k in (*plan.position.values, *plan.stepped) if k in summary]
        at_full_depth = np.mean(stats.get("reached_max_treedepth", [[0]]), 1).max()
        diagnostics = worst_of(moved or list(summary.values())) | {
            "divergences": int(stats["diverging"].sum()),
            "reached_max_treedepth": float(at_full_depth),
            "tuning_steps": max(state.tuned for state in result.states),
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
