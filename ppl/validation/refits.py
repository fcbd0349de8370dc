"""Fitting a model again without some rows, for many sets of rows, with few compilations."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

import samplers
from ppl.definition.ancestry import descendants
from ppl.definition.entries import Computed, Entry, Free, Observed
from ppl.distributions.leaves import known_value, random_variable
from ppl.latents.processes import is_normal
from ppl.lowering.terms import ChainInput
from ppl.model.core import Model
from ppl.model.parts import model_from
from ppl.planning.plan import Plan
from ppl.sampling.replay import Replay, Stacks
from ppl.sampling.request import Request
from ppl.sampling.run import check_size, explained
from ppl.sampling.staged import kernels_of
from ppl.validation.folds import Fold
from ppl.validation.rows import Table
from ppl_core import ops
from ppl_core.graph.guards import Guards, cell
from ppl_core.graph.node import Node, constant
from samplers import stacks

_MOST_ROWS_BY_DENSITY = 1000
_MOST_STAGINGS = 3
_MANY_ROWS = 20_000
"""From so many on, staging the data of each fold costs little beside sampling it."""
_BATCH_BYTES = 2**25
_BATCH_COST = 1e6
"""Of one gradient for each fold of a batch, which then takes about a second."""


def _is_used(model: Model, name: str) -> bool:
    return any(not isinstance(model.written[k], Computed) for k in descendants(model, [name]))


def without(model: Model, left_out: Mapping[str, np.ndarray]) -> Model:
    """Return the model in which the rows that are flagged, of some variables, are missing."""
    entries = dict(model.written)
    for name, is_out in left_out.items():
        entry = entries[name]
        assert isinstance(entry, Observed)
        values = np.array(known_value(entry.observations), float)
        values[is_out] = np.nan
        bounds = entry.bounds and entry.bounds.map(
            functools.partial(ops.where, constant(is_out), np.nan)
        )
        entries[name] = dataclasses.replace(entry, observations=constant(values), bounds=bounds)
    return model_from(model, entries.values())


class _Variant(NamedTuple):
    model: Model
    replay: Replay
    guards: Guards | None = None


_Member = tuple[Fold, Plan, samplers.Job]


class Refit(NamedTuple):
    fold: Fold
    draws: Stacks
    stats: Mapping[str, np.ndarray]


class Refits:
    """A fold's rows are masked out of the density, so that one plan serves many folds.

    The masks are data, which the data stage reduces for each fold, or else inputs of each chain.
    Only rows that bound a variable, or that others depend on, need a model for each fold.
    """

    def __init__(self, model: Model, table: Table, request: Request, is_joint: bool) -> None:
        self._model, self._table, self._request = model, table, request
        plan = self._plan = request.plan(model)
        used = [x.name for x in table.variables if _is_used(model, x.name)]
        self.is_apart = bool(used) or (bool(plan.position.bounds) and table.are_independent)
        if used and not table.are_independent:
            raise NotImplementedError(
                f"other terms depend on {used}, beside rows that depend on each other: name one "
                "variable that nothing uses, in `var_name=`"
            )
        self._has_latents = not model.written.keys().isdisjoint(plan.integrated)
        marginalized = plan.discrete.marginalized if plan.discrete else ()
        has_sums = self._has_latents or not model.written.keys().isdisjoint(marginalized)
        is_small = table.count <= _MOST_ROWS_BY_DENSITY
        gains = has_sums and (is_joint or is_small) and not self.is_apart
        self.scores_by_density = gains or not table.are_independent
        """Whether rows are scored by what they add to the sampler's density."""
        self.weighs_by_density = not table.are_independent or (
            gains and is_small and self._has_latents
        )
        """The same for importance sampling, where the log-likelihood sums labels out itself."""
        self._cells = [cell(np.zeros(x.mask_shape, bool)) for x in table.variables]
        self._staged: list[_Variant] = []
        self._shared: _Variant | None = None

    # Plans.

    def _masked(self, masks: Sequence[Node], inputs: Sequence[Entry] = ()) -> Model:
        model, variables = self._model, self._table.variables
        gone = {x.name for x in variables}
        gone |= descendants(model, gone)
        entries = [*inputs, *[x for x in model.written.values() if x.name not in gone]]
        for rows, mask in zip(variables, masks, strict=True):
            stays_normal = self._has_latents and is_normal(rows.entry.distribution)
            entries += rows.without(mask, stays_normal)
        return model_from(model, entries)

    def _replay(self, model: Model) -> Replay:
        free = [x for x in model.of_kind(Free) if not isinstance(x.distribution, ChainInput)]
        request = dataclasses.replace(self._request, var_names=tuple([x.name for x in free]))
        plan = request.plan(model)
        own, whole = plan.position, self._plan.position
        if own.spans == whole.spans and not (own.bounds or whole.bounds or plan.stepped):
            plan.centring = request.centring(self._plan)  # Any change of coordinates will do.
        request.centring(plan)
        return Replay(plan)

    @property
    def shared(self) -> _Variant:
        """The plan whose masks are inputs."""
        if self._shared is None:
            inputs = []
            for rows in self._table.variables:
                name = f"{rows.name}_held_out__"
                flags = ChainInput.dist(shape=rows.mask_shape).attr.distribution
                inputs.append(Free(name=name, node=random_variable(flags, name)))
            model = self._masked([x.node > 0.5 for x in inputs], inputs)
            self._shared = _Variant(model, self._replay(model))
        return self._shared

    def masks(self, is_held: np.ndarray) -> dict[str, np.ndarray]:
        """Return the inputs of the `shared` plan."""
        return {f"{x.name}_held_out__": x.mask(own) for x, own in self._table.split(is_held)}

    def _staged_for(self, is_held: np.ndarray) -> _Variant:
        for node, mask in zip(self._cells, self.masks(is_held).values(), strict=True):
            node.attr.array = mask
        found = next((x for x in self._staged if x.guards and x.guards.hold()), None)
        if found is None:
            with (guards := Guards()).recording():
                model = self._masked(self._cells)
                found = _Variant(model, self._replay(model), guards)
        self._staged = [found, *[x for x in self._staged if x is not found]][:_MOST_STAGINGS]
        return found

    def _shares_plan(self, folds: Sequence[Fold]) -> bool:
        """Whether staging would have to be redone for many folds, and would not repay that."""
        if self.scores_by_density or self._table.count >= _MANY_ROWS:
            return self.scores_by_density
        kinds = set()
        for fold in folds[:: -(-len(folds) // (3 * _MOST_STAGINGS + 1))]:
            kinds.add(self._staged_for(fold.is_held).guards)
            if len(kinds) == _MOST_STAGINGS:
                return True
        return False

    # Sampling.

    def _job(self, variant: _Variant, seed: int, request: Request, start: Stacks) -> samplers.Job:
        model, replay, guards = variant
        plan, ids = replay.plan, request.settings.chain_ids
        kernels = (plan.density.bind(), plan.variables.bind()) if guards else kernels_of(plan)
        shapes = {name: plan.shapes[name] for name in (*replay.names, *plan.stepped)}
        if all(name in start and start[name].shape[1:] == x for name, x in shapes.items()):
            points = replay.positions(replay.points(start))
            initvals = {name: start[name][0] for name in plan.stepped} or None
            request = dataclasses.replace(request, jitter=0.0, initvals=initvals)
        else:
            points = plan.find_points(kernels[0], model, None, seed, ids)
        step = dataclasses.replace(request.settings.step, starts=1 + bool(request.jitter))
        settings = dataclasses.replace(request.settings, seed=seed, step=step)
        return request.job(model, plan, kernels, settings, points)

    def _jobs(self, folds: Sequence[Fold], request: Request, fitted: Stacks) -> Iterator[_Member]:
        is_shared = not self.is_apart and self._shares_plan(folds)
        count = max(map(len, fitted.values()), default=1)
        rows = np.linspace(0, count - 1, len(request.settings.chain_ids)).astype(int)
        start, first = {name: x[rows] for name, x in fitted.items()}, None
        for fold in folds:
            own = (request.settings.seed << 32) + fold.first
            if is_shared:
                variant = self.shared
                first = first or self._job(variant, own, request, start)
                job = _holding(first, variant.replay.plan, self.masks(fold.is_held), own)
            elif self.is_apart:
                flags = {x.name: x.spread(y) for x, y in self._table.split(fold.is_held)}
                model = without(self._model, flags)
                variant = _Variant(model, self._replay(model))
                job = self._job(variant, own, request, start)
            else:
                job = self._job(variant := self._staged_for(fold.is_held), own, request, start)
            check_size(variant.model, variant.replay.plan, request, job.settings.draws)
            yield fold, variant.replay.plan, job

    def run(
        self, folds: Sequence[Fold], request: Request, fitted: Stacks, cores: int
    ) -> Iterator[Refit]:
        """Yield the refits in any order. They start from the `fitted` draws."""
        jobs = self._jobs(folds, request, fitted)
        while batch := _next_batch(jobs, cores):
            forms: dict[Hashable, list[_Member]] = {}
            for member in batch:
                forms.setdefault(stacks.form_of(member[2]), []).append(member)
            for members in forms.values():
                try:
                    results = stacks.run([job for _, _, job in members], cores, bool)
                except samplers.NoStartingPointError as error:
                    raise explained(error, *members[0][1:]) from None
                assert results is not None
                for place, (fold, plan, _) in enumerate(members):
                    trace = results.draws(place)
                    values = zip(plan.layout.names, map(np.concatenate, trace.values), strict=True)
                    yield Refit(fold, dict(values), trace.stats)


def _holding(
    job: samplers.Job, plan: Plan, masks: Mapping[str, np.ndarray], seed: int
) -> samplers.Job:
    """The masks come first among the inputs that would otherwise be noise."""
    own = dict(enumerate(masks.values(), len(plan.position.inputs)))
    return dataclasses.replace(
        job,
        settings=dataclasses.replace(job.settings, seed=seed),
        inputs=tuple([own[k].astype(float) if k in own else x for k, x in enumerate(job.inputs)]),
        updates=tuple([x for x in job.updates if x.kernel or x.targets[0] not in own]),
    )


def _next_batch(jobs: Iterator[_Member], cores: int) -> list[_Member]:
    batch, size, cost, chains = [], 0, 0.0, 0
    for member in jobs:
        batch.append(member)
        job = member[2]
        size, cost = size + stacks.bytes_of(job), cost + job.density.cost
        chains += len(job.settings.chain_ids)
        if chains >= cores and (size > _BATCH_BYTES or cost > _BATCH_COST):
            break
    return batch
