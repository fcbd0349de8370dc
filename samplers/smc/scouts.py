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

_LEAST_CONTRACTION = 0.03
_LINE = np.linspace(-4, 4, 129)
_COLONY, _COLONY_PER_DIMENSION = 1000, 8
_MOST_REFITS = 20
_SETTLED = 0.5
"""A change in a colony's mean log density, in its deviations."""
_MOST_FAILURES = 2
_NEGLIGIBLE = 1e-3


class Discovery(NamedTuple):
    mixture: Mixture
    """The known components, and then the new ones."""
    colonies: list[Particles]
    log_shares: np.ndarray
    """Of the known components together, and of each new one, by importance sampling."""


def _starts(mixture: Mixture, first: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Far out only the widest mode is felt, so the first particles are drawn in to their middle.

    Lines from there through the known modes also meet their mirror images.
    """
    middle = np.median(first, axis=0)
    factors = _LEAST_CONTRACTION ** rng.random((2, len(first), 1))
    lines = [np.outer(_LINE, normal.mean - middle) for normal in mixture.normals]
    return middle + np.vstack([*factors * (first - middle), *lines])


def _colony(swarm: Swarm, scout: Particles, like: Mixture, k: int) -> tuple[Particles, Mixture]:
    """Let copies of a particle spread over its mode, with the mass matrix of component k first."""
    size = max(_COLONY, _COLONY_PER_DIMENSION * min(swarm.path.dimension, _COLONY))
    colony = scout.take(np.zeros(size, int))
    normal = replace(like.normals[k], mean=scout.positions[0])
    own, level = Mixture([normal], np.ones(1), like.step_sizes[[k]] / 4), np.inf
    for _ in range(_MOST_REFITS):
        mutate(swarm, colony, own, 1, 0.1, jumps=False)
        step_sizes = np.full(1, first_step_size(swarm.path))
        own = Mixture([fit_normal(colony.positions)], np.ones(1), step_sizes)
        before, level = level, colony.heights[:, 1].mean()
        if abs(level - before) < _SETTLED * colony.heights[:, 1].std() / 4:
            break
    return colony, own


def _log_masses(swarm: Swarm, mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Integrate the target over each component's region, up to a common factor."""
    counts = np.ceil(_COLONY * len(mixture.shares) * mixture.shares).astype(int)
    pairs = zip(mixture.normals, counts, strict=True)
    draws = swarm.evaluate(np.vstack([normal.draw(n, rng) for normal, n in pairs]))
    places = swarm.locate(draws, mixture)
    ratios = draws.heights[:, 1] - places.log_density
    inside = places.component == np.arange(len(counts))[:, None]
    return np.asarray(logsumexp(np.where(inside, ratios, -np.inf), axis=1))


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
    reach, level = places.squared_distance.max(), np.median(particles.heights[:, 1])
    scouts = swarm.evaluate(_starts(mixture, first, rng))
    swarm.climb(scouts, mixture)
    scouts = scouts.take(scouts.heights[:, 1] > level)
    colonies: list[Particles] = []
    failures = 0
    while len(scouts.positions) and failures < _MOST_FAILURES and len(members) < MOST_MODES:
        places = swarm.locate(scouts, mixture)
        if not (outside := np.flatnonzero(places.squared_distance > reach)).size:
            break
        best = outside[scouts.heights[outside, 1].argmax()]
        colony, own = _colony(swarm, scouts.take([best]), mixture, places.component[best])
        scouts = scouts.take(outside[outside != best])
        if not all(are_apart(colony.positions, x) for x in members if len(x)):
            failures += 1
            continue
        colonies.append(colony)
        members.append(colony.positions)
        step_sizes = np.append(mixture.step_sizes, own.step_sizes)
        mixture = mixture_of([*mixture.normals, *own.normals], np.ones(len(members)), step_sizes)
    if not colonies:
        return None

    masses = _log_masses(swarm, mixture, rng)
    masses -= logsumexp(masses)
    new = known + np.flatnonzero(masses[known:] > np.log(_NEGLIGIBLE))
    if not new.size:
        return None
    kept = np.r_[:known, new]
    normals = [mixture.normals[k] for k in kept]
    return Discovery(
        mixture_of(normals, np.exp(masses[kept]), mixture.step_sizes[kept]),
        [colonies[k - known] for k in new],
        np.r_[logsumexp(masses[:known]), masses[new]] - logsumexp(masses[kept]),
    )
