"""The search for modes that tempering has lost.

Of two modes, one that is half as wide in 20 dimensions has a millionth of the other's mass until
beta is near 1, so no particle is left in it. But its peak is high, and gradient ascent finds it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from samplers.smc.mixtures import MOST_MODES, are_apart, fit_normal
from samplers.smc.mutation import first_step_size, mixture_of, mutate
from samplers.smc.swarm import Mixture, Particles, Swarm
from samplers.valleys import DEEP

_LEAST_CONTRACTION = 0.03
_LINE = np.linspace(-4, 4, 129)
_COLONY, _COLONY_PER_DIMENSION = 1000, 8
_WAY = (0.05, 0.2, 0.5, 0.8)
_SHORT_CLIMB, _LONG_CLIMB = 24, 240
_MOST_REFITS = 20
_LEAST_FALL = 0.01
_SETTLED = 0.125
"""A change in a colony's mean log density, in its deviations."""
_WIDER = 2.0
"""A lost mode may be wider than the known ones, by this log factor in each dimension."""
_MOST_FAILURES = 3
_NEGLIGIBLE = 1e-3


class Discovery(NamedTuple):
    mixture: Mixture
    """The known components, and then the new ones."""
    colonies: list[Particles]
    log_shares: np.ndarray
    """Of the known components together, and of each new one."""


def _starts(mixture: Mixture, first: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Far out only the widest mode is felt, so the first particles are drawn in to their middle.

    Lines from there through the known modes also meet their mirror images.
    """
    middle = np.median(first, axis=0)
    factors = _LEAST_CONTRACTION ** rng.random((2, len(first), 1))
    lines = [np.outer(_LINE, normal.mean - middle) for normal in mixture.normals]
    return middle + np.vstack([*factors * (first - middle), *lines])


def _cut_off(swarm: Swarm, scouts: Particles, mixture: Mixture) -> Particles:
    """Keep those with a valley on the way to their component's mean, the highest first."""
    places = swarm.locate(scouts, mixture)
    is_outside = places.squared_distance > swarm.path.dimension
    scouts, lowest = scouts.take(is_outside), np.inf
    means = np.array([normal.mean for normal in mixture.normals])[places.component[is_outside]]
    for share in _WAY:
        between = swarm.evaluate(scouts.positions + share * (means - scouts.positions))
        lowest = np.minimum(lowest, between.heights[:, 1])
    scouts = scouts.take(lowest < scouts.heights[:, 1] - np.log(DEEP))
    return scouts.take(np.argsort(-scouts.heights[:, 1], kind="stable"))


def _scouts(
    swarm: Swarm, mixture: Mixture, first: np.ndarray, rng: np.random.Generator
) -> Particles:
    """Climb from many starts, and further with the best of those that leave the known modes."""
    starts = _starts(mixture, first, rng)
    if (branch := swarm.path.branch) is not None:
        guide = Swarm(replace(swarm.path, source=branch, target=branch), rng, swarm.cores)
        guided = guide.evaluate(first[:: 1 + len(first) // _COLONY])
        guide.climb(guided, mixture, _LONG_CLIMB)
        starts = np.vstack([starts, guided.positions])
    scouts = swarm.evaluate(starts)
    swarm.climb(scouts, mixture, _SHORT_CLIMB)
    scouts = _cut_off(swarm, scouts, mixture).take(slice(_COLONY))
    swarm.climb(scouts, mixture, _LONG_CLIMB)
    return scouts


def _colony(swarm: Swarm, scout: Particles, like: Mixture) -> tuple[Particles, Mixture]:
    """Let copies of a particle spread over its mode, with its neighbour's mass matrix first."""
    size = max(_COLONY, _COLONY_PER_DIMENSION * min(swarm.path.dimension, _COLONY))
    (k,) = swarm.locate(scout, like).component
    colony = scout.take(np.zeros(size, int))
    normal = replace(like.normals[k], mean=scout.positions[0])
    own, level = Mixture([normal], np.ones(1), like.step_sizes[[k]] / 4), np.inf
    for _ in range(_MOST_REFITS):
        mutate(swarm, colony, own, 1, _LEAST_FALL, jumps=False)
        step_sizes = np.full(1, first_step_size(swarm.path))
        own = Mixture([fit_normal(colony.positions)], np.ones(1), step_sizes)
        before, level = level, colony.heights[:, 1].mean()
        if abs(level - before) < _SETTLED * colony.heights[:, 1].std():
            break
    return colony, own


def _joined(first: Mixture, second: Mixture) -> Mixture:
    normals = [*first.normals, *second.normals]
    return mixture_of(normals, np.ones(len(normals)), np.r_[first.step_sizes, second.step_sizes])


def _log_shares(swarm: Swarm, mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Integrate the target over each component's region, by importance sampling."""
    draws = swarm.evaluate(mixture.draw(_COLONY * len(mixture.shares), rng))
    places = swarm.locate(draws, mixture)
    ratios = draws.heights[:, 1] - places.log_density
    inside = places.component == np.arange(len(mixture.shares))[:, None]
    return np.asarray(logsumexp(np.where(inside, ratios, -np.inf), axis=1) - logsumexp(ratios))


def search(
    swarm: Swarm,
    particles: Particles,
    mixture: Mixture,
    first: np.ndarray,
    rng: np.random.Generator,
) -> Discovery | None:
    """Look for modes that have mass, but none of the target's `particles`."""
    known, places = len(mixture.normals), swarm.locate(particles, mixture)
    members = [particles.positions[places.component == k] for k in range(known)]
    scouts = _scouts(swarm, mixture, first, rng)
    least = np.median(particles.heights[:, 1]) - _WIDER * swarm.path.dimension
    scouts = scouts.take(scouts.heights[:, 1] > least)
    colonies: list[Particles] = []
    explored, masses, failures = mixture, np.zeros(0), 0
    while failures < _MOST_FAILURES and len(members) < MOST_MODES:
        if not len((scouts := _cut_off(swarm, scouts, explored)).positions):
            break
        colony, own = _colony(swarm, scouts.take([0]), explored)
        scouts, explored = scouts.take(slice(1, None)), _joined(explored, own)
        is_new = all(are_apart(colony.positions, x) for x in members if len(x))
        tried = _log_shares(swarm, _joined(mixture, own), rng) if is_new else None
        if tried is None or not tried[-1] > np.log(_NEGLIGIBLE):
            failures += 1
            continue
        mixture, masses = _joined(mixture, own), tried
        colonies.append(colony)
        members.append(colony.positions)
    if not colonies:
        return None
    mixture = mixture_of(mixture.normals, np.exp(masses), mixture.step_sizes)
    return Discovery(mixture, colonies, np.r_[logsumexp(masses[:known]), masses[known:]])
