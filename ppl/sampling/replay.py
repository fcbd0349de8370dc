"""The sampler's density at a result's draws, and whether those are draws from it."""

from __future__ import annotations

import functools
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl import context, options
from ppl.definition.entries import Free
from ppl.distributions.leaves import Rewriter
from ppl.distributions.transforms.base import CircularTransform
from ppl.lowering.terms import conditioned
from ppl.model.core import Model
from ppl.planning.plan import Plan
from ppl.prediction.draws import Draws
from ppl.prediction.fitted import Fitted
from ppl.results import container
from ppl.sampling.extras import plan_for
from ppl.sampling.origins import origin_of
from ppl.sampling.staged import kernels_of
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.extents import current
from ppl_core.graph.node import FLOAT, Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, variables_of
from ppl_core.transforms.vectorize import vectorize
from samplers.executors.points import LogDensities

Stacks = Mapping[str, np.ndarray]
"""Draws of free variables on their own scales, by name, along a first axis."""
_DRAWS_COMPARED = 32
_ROUNDING = 1e-4, 1e-9
"""Of a log density: absolute, and relative."""
_SWAY_OF_RING = 12.0
"""The most that the radius of an angle's ring, which a result lacks, moves the log density."""


def on_own_scales(entries: Sequence[Any]) -> Rewriter:
    """Return a rewriter that puts in the data, and a leaf with its name for each free variable."""

    def leaf(entry: Free, _: Rewriter) -> Node:
        return variable(entry.name, tuple(map(current, entry.node.shape)), entry.node.dtype)

    return conditioned(entries, leaf)


class OverDraws:
    """Evaluates expressions in those leaves, and in `others`, for any number of draws."""

    def __init__(self, outputs: Sequence[Node], others: Sequence[Node] = ()) -> None:
        symbols = variables_of(others)
        leaves = [x for x in variables_of(outputs) if x not in symbols]
        self.names = [str(x.name) for x in leaves]
        count = variable(None, (), "int64")
        stacks = {x: variable(x.name, (count, *x.shape), x.dtype) for x in leaves}
        inputs = [count, *stacks.values(), *others]
        self._evaluate = Evaluator(vectorize(outputs, stacks, count), inputs)

    def __call__(self, stacks: Stacks, *others: np.ndarray) -> list[np.ndarray]:
        count = len(next(iter(stacks.values())))
        return self._evaluate(count, *[stacks[name] for name in self.names], *others)


def stacks_of(model: Model, draws: Draws, names: Sequence[str]) -> dict[str, np.ndarray]:
    if lacking := [name for name in names if name not in draws]:
        raise ValueError(
            f"the fit lacks the model's free variables {lacking}: it is of another model, or "
            "`var_names=` left them out"
        )
    stacks = {}
    for entry in model.select(names):
        stack = stacks[entry.name] = draws.stack(entry, model.labels_of(entry.dims))
        if stack.shape[1:] != (shape := tuple(map(current, entry.node.shape))):
            raise ValueError(
                f"the fit is not of this model: {entry.name!r} has shape {stack.shape[1:]} in it, "
                f"and {shape} in the model"
            )
    return stacks


class Replay:
    """A plan's density over points: its position, followed by the variables that it steps."""

    def __init__(self, plan: Plan) -> None:
        self.plan, lowered, position = plan, plan.lowered, plan.position
        self.leaves = {name: lowered.values[name] for name in (*position.values, *plan.stepped)}
        ends = np.cumsum([0, *[x.static_size for x in self.leaves.values()]]).tolist()
        self.spans = dict(zip(self.leaves, map(slice, ends, ends[1:]), strict=True))
        self.size: int = ends[-1]
        self._numbers = {x: k for k, x in enumerate([*position.inputs, *position.noises], 1)}

        rewrite, values = on_own_scales(list(lowered.entries.values())), {}
        for entry in lowered.free:
            transform, x = lowered.transforms[entry.name], entry.node
            forward = x if transform is None else transform.forward(x, *entry.transform_inputs)
            values[lowered.values[entry.name]] = rewrite(forward)
        coordinates = substitute([position.coordinate(name) for name in self.leaves], values)
        self._coordinates = OverDraws(coordinates)
        self.names = self._coordinates.names
        """Of the variables from which points are made."""

    @functools.cached_property
    def _densities(self) -> LogDensities:
        return LogDensities(kernels_of(self.plan)[0])

    def points(self, stacks: Stacks) -> np.ndarray:
        if not self.leaves:
            return np.zeros((max(map(len, stacks.values()), default=1), 0))
        return np.hstack([x.reshape(len(x), -1) for x in self._coordinates(stacks)], dtype=float)

    def positions(self, points: np.ndarray) -> np.ndarray:
        """An idle coordinate is at 0, where its log density is 0."""
        position = self.plan.position
        return points[:, : position.size] if position.values else np.zeros((len(points), 1))

    def logp(self, points: np.ndarray, **how: Any) -> np.ndarray:
        """Discrete variables are rounded. The keywords are those of `LogDensities`."""
        return self.logps(points, [{}], **how)[0]

    def logps(self, points: np.ndarray, cases: Sequence[Stacks], **how: Any) -> np.ndarray:
        """The same for each of several values of the chain inputs."""
        plan, stepped = self.plan, {}
        for name in plan.stepped:
            leaf, columns = self.leaves[name], points[:, self.spans[name]]
            columns = columns if leaf.dtype == FLOAT else np.rint(columns).astype(leaf.dtype)
            stepped[name] = columns.reshape(-1, *leaf.static_shape)
        tables = {self._numbers[self.leaves[name]]: x for name, x in stepped.items()}
        tables |= {0: self.positions(points), **self._results_of_functions(tables, stepped)}
        values = plan.lowered.values
        given = [{self._numbers[values[name]]: x for name, x in case.items()} for case in cases]
        return self._densities(tables, given, **how)

    def _results_of_functions(
        self, tables: Mapping[int, np.ndarray], stepped: Stacks
    ) -> dict[int, np.ndarray]:
        """The kernel takes those that have no gradient as inputs, after the discrete ones."""
        blocks, inputs = self.plan.blocks, self.plan.position.inputs
        if blocks is None:
            return {}
        first = self._numbers[next(iter(blocks.leaves.values()))]
        rows = []
        for i in range(len(tables[first])):
            discrete = [
                tables[k][i] if k in tables else np.zeros(x.static_shape)
                for k, x in enumerate(inputs[: first - 1], 1)
            ]
            own = blocks.inputs({name: x[i] for name, x in stepped.items()}, discrete)
            rows.append(own[: -len(blocks.blocks)])
        return dict(enumerate(map(np.array, zip(*rows, strict=True)), first))


def angles_of(plan: Plan) -> list[str]:
    transforms = plan.lowered.transforms
    return [name for name, x in transforms.items() if isinstance(x, CircularTransform)]


def replay_of(
    model: Model, integrate: bool = True, stepped: tuple[tuple[str, tuple[str, ...]], ...] = ()
) -> Replay:
    """By default it has the kernel of a default fit. Angles are on a line."""
    plan = plan_for(model, None, {}, "cpu", stepped, integrate=integrate)
    if angles_of(plan):
        plan = plan_for(model, None, {}, "cpu", stepped, rings=False, integrate=integrate)
    return Replay(plan)


def _densities_of(model: Model) -> Iterator[Replay]:
    """Go through those that a fit may have recorded, the usual one first."""
    yield (usual := replay_of(model))
    if usual.plan.integrated:
        yield replay_of(model, False)
    if discrete := tuple(usual.plan.position.discrete):
        yield replay_of(model, False, (("metropolis", discrete),))


def _has_density(model: Model, draws: Draws, recorded: np.ndarray) -> bool:
    """A draw's density is recorded before the steps on its discrete variables."""
    rows = np.linspace(1, draws.shape[1] - 1, _DRAWS_COMPARED).astype(int)
    for replay in _densities_of(model):
        plan, stacks = replay.plan, stacks_of(model, draws, replay.names)
        if not plan.position.values:
            return True
        if plan.stepped and (np.diff(draws.dataset["draw"].values) != 1).any():
            return True
        points, before = [
            replay.points({k: x[i] for k, x in stacks.items()}) for i in (rows, rows - 1)
        ]
        for name in plan.discrete.stepped if plan.discrete else ():
            points[:, replay.spans[name]] = before[:, replay.spans[name]]
        angles = sum(replay.leaves[name].static_size for name in angles_of(plan))
        slack = (
            _ROUNDING[0] + _ROUNDING[1] * abs(recorded).max() + _SWAY_OF_RING * math.sqrt(angles)
        )
        logps = replay.logp(points)
        if np.isfinite(logps).all() and np.ptp(logps - recorded[rows]) < slack:
            return True
    return False


def _refuse_strangers(model: Model, fit: Any) -> None:
    draws = Draws(fit)
    fitted = Fitted(model, draws)
    others = {entry.name for entry in fitted.observed if fitted.has_other_observations(entry)}
    if changed := sorted(others | (fitted.changed & fitted.data.keys())):
        raise ValueError(
            f"the fit is not of this model's data: {changed} had other values in it. Set those "
            "again, or sample anew"
        )
    stats = container.group_of(fit, "sample_stats")
    attrs = draws.dataset.attrs
    is_own = attrs.get("inference_library") == "ppl" and "tuning_steps" in attrs  # of `sample`
    if is_own and stats is not None and "lp" in stats and draws.shape[1] > 1:
        recorded = stats["lp"].sel({dim: draws.dataset[dim] for dim in draws.dims})
        if not _has_density(model, draws, recorded.values.ravel()):
            raise ValueError(
                "the fit is not of this model: the log density that it recorded is not the model's "
                "at its draws, so a prior, the likelihood or the data differ"
            )


def seed_after(fit: Any, random_seed: Any) -> int:
    """Return the seed given, or else one that follows from the fit's and is apart from it."""
    if random_seed is None:
        own = str(fit["posterior"].attrs.get("random_seed", ""))
        random_seed = [zlib.crc32(own.encode()), 1]
    return options.resolve_seed(random_seed)


def model_of(fit: Any, model: Any, purpose: str) -> Model:
    """Return the model given, that of the `with` block, or else the fit's own as it was then.

    Raise unless the fit has draws from its posterior.
    """
    posterior = container.group_of(fit, "posterior")
    if posterior is None:
        raise TypeError(f"{purpose} needs the whole result of `sample`, not {type(fit).__name__}")
    if "pareto_k" in posterior.attrs:
        raise ValueError(
            f"{purpose} needs draws from the posterior, and these are of an approximation "
            f"({posterior.attrs.get('method')}): use `ppl.sample`"
        )
    origin = origin_of(fit)
    if origin is not None and model is None and not context.stack.models:
        return origin.model
    try:
        model = context.model_to_read(model, check=True)
    except TypeError as error:
        if model is not None or context.stack.models:
            raise
        raise TypeError(
            "this fit does not know its model, as after it was pickled or its draws were picked "
            "by a list: pass `model=`, or work inside the model's `with` block"
        ) from error
    if origin is None or not origin.is_state_of(model):
        _refuse_strangers(model, fit)
    return model
