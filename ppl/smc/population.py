"""The first particles: draws of the prior that the data allow."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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


class Possible(NamedTuple):
    """The share of the prior at which the data have a density."""

    log_shares: np.ndarray
    """By each chain's draws."""
    error: float
    """Of their mean."""


def _restore_tail(column: np.ndarray, rng: np.random.Generator) -> None:
    """Spread out draws that were rounded to the lowest value, as half of Gamma(0.001, 0.001) are.

    On the unconstrained scale such a tail is exponential, at the rate of the draws beside it.
    """
    lowest = np.fmin.reduce(column)
    rounded = np.flatnonzero(column == lowest)
    others = column[np.isfinite(column) & (column > lowest)]
    near = min(len(rounded), len(others) // 2)
    if near and (len(rounded) > 1 or lowest == -np.inf):
        others.sort()
        scale = (others[near] - others[0]) / math.log1p(near / len(rounded))
        column[rounded] = others[0] - rng.exponential(scale, len(rounded))


def _rows(
    plan: TemperingPlan, parts: Sequence[np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    columns = np.vstack([x.reshape(count, -1).T for x in parts], dtype=float)
    reals = plan.dimension - plan.integers
    for _ in ("upper tail", "lower tail"):
        columns *= -1
        for column in columns[:reals]:
            _restore_tail(column, rng)
    columns[reals:] += rng.random((plan.integers, count))
    return columns.T


def _given(plan: TemperingPlan, start: Any, draws: int) -> list[np.ndarray]:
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
    return evaluate(parts)


def _joined(parts: Sequence[Particles]) -> Particles:
    return Particles(*map(np.concatenate, zip(*parts, strict=True)))


def first_particles(
    plan: TemperingPlan,
    swarm: Swarm,
    starts: Sequence[Mapping[Any, Any]] | None,
    shape: tuple[int, int],
    draws: int,
    rng: np.random.Generator,
) -> tuple[Particles, Possible]:
    """Draw until there are (chains, size) particles."""
    (chains, size), random = shape, plan.prior_draws()
    found: list[list[Particles]] = [[] for _ in range(chains)]
    counts, tried = np.zeros(chains, int), 0
    while counts.min() < size and tried < _MOST_TRIES * size:
        if starts is None or not plan.names:
            positions = _rows(plan, draw(random, chains * size, rng), chains * size, rng)
        else:
            positions = np.vstack([_rows(plan, _given(plan, x, draws), draws, rng) for x in starts])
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
        _joined(parts).take(np.arange(size) % count)
        for parts, count in zip(found, counts, strict=True)
    ]
    error = math.sqrt(1 / counts.sum() - 1 / (chains * tried))
    return _joined(kept), Possible(np.log(counts / tried), error)
