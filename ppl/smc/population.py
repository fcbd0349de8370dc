"""The first particles: draws of the prior that the data allow."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.definition.entries import Free
from ppl.distributions.leaves import Rewriter
from ppl.errors import SamplingError
from ppl.lowering.points import by_name
from ppl.lowering.terms import conditioned
from ppl.prediction.predictive import draw
from ppl.smc.plan import TemperingPlan
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute
from ppl_core.transforms.vectorize import vectorize
from samplers.smc.swarm import Particles, Swarm

_MOST_TRIES = 100
"""Prior draws for each particle."""
_FEWEST_POSSIBLE = 20
"""In each chain. Fewer could not be spread over the prior again."""


def _rows(parts: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Lay the parts end to end. A draw that rounded to its bound joins the nearest other."""
    table = np.hstack([x.reshape(count, -1) for x in parts], dtype=float)
    is_finite = np.isfinite(table)
    lowest = table.min(axis=0, where=is_finite, initial=np.inf)
    return table.clip(lowest, table.max(axis=0, where=is_finite, initial=-np.inf))


def _given(plan: TemperingPlan, start: Any, draws: int) -> np.ndarray:
    """Read a population by the variables' names, or by those of their value variables."""
    lowered, arrays = plan.lowered, by_name(start)
    stacks: dict[Node, Node] = {}
    values: dict[Node, Node] = {}

    def value_of(entry: Free, rewrite: Rewriter) -> Node:
        leaf, inputs = lowered.values[entry.name], entry.transform_inputs
        name = entry.value_name if entry.value_name in arrays else entry.name
        if name not in arrays:
            if entry.name in plan.names:
                raise ValueError(f"`start` has no particles for {entry.name!r}")
            return rewrite(entry.node)
        own = entry.transform if name != entry.name else None
        shape = rewrite(own.forward(entry.node, *inputs) if own else entry.node).static_shape
        if (array := np.asarray(arrays[name], leaf.dtype)).shape != (draws, *shape):
            raise ValueError(f"`start[{name!r}]` needs shape {(draws, *shape)}, not {array.shape}")
        stacks[given := variable(None, shape, leaf.dtype)] = constant(array)
        natural = own.backward(given, *inputs) if own else given
        transform = lowered.transforms[entry.name]
        values[leaf] = rewrite(transform.forward(natural, *inputs) if transform else natural)
        return rewrite(natural)

    conditioned(lowered.entries.values(), value_of)
    parts = vectorize(substitute(plan.coordinates(), values), stacks, draws)
    return _rows(evaluate(parts), draws)


def first_particles(
    plan: TemperingPlan,
    swarm: Swarm,
    starts: Sequence[Mapping[Any, Any]] | None,
    shape: tuple[int, int],
    draws: int,
    rng: np.random.Generator,
) -> tuple[Particles, np.ndarray]:
    """Return (chains, size) particles, and each chain's log share of draws that were possible."""
    (chains, size), random = shape, plan.prior_draws()
    found: list[list[Particles]] = [[] for _ in range(chains)]
    counts, tried = np.zeros(chains, int), 0
    while counts.min() < size and tried < _MOST_TRIES * size:
        if starts is None or not plan.names:
            positions = _rows(draw(random, chains * size, rng), chains * size)
        else:
            positions = np.vstack([_given(plan, start, draws) for start in starts])
        positions[:, plan.dimension - plan.integers :] += rng.random(
            (len(positions), plan.integers)
        )
        batch, length = swarm.evaluate(positions), len(positions) // chains
        for k, is_possible in enumerate(np.isfinite(batch.heights[:, 1]).reshape(chains, length)):
            found[k].append(batch.take(k * length + np.flatnonzero(is_possible)))
            counts[k] += is_possible.sum()
        tried += length
        if starts is not None:
            break
    if counts.min() < min(_FEWEST_POSSIBLE, math.ceil(tried / 2)):
        raise SamplingError(
            f"only {counts.sum():,} of {chains * tried:,} draws of "
            f"{'the prior' if starts is None else '`start`'} have a finite density given the data, "
            "too few to temper from: move the priors to where the data are possible. "
            "`model.debug()` names a term that is not finite"
        )
    kept = [
        Particles(*map(np.concatenate, zip(*parts, strict=True))).take(np.arange(size) % count)
        for parts, count in zip(found, counts, strict=True)
    ]
    return Particles(*map(np.concatenate, zip(*kept, strict=True))), np.log(counts / tried)
