"""Adaptive tempering (Del Moral, Doucet and Jasra 2006): reweight, resample, move.

Chains are populations that never exchange a particle. They share the temperatures and the moves,
which are tuned on all of them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from samplers.smc.mutation import Mutation, drift_of, fit_mixture, mutate
from samplers.smc.scouts import Discovery, search
from samplers.smc.swarm import Mixture, Particles, Swarm

MOST_STAGES = 5000
_LEAST_INCREASE = 1e-300
_BISECTIONS = 24
_MOST_REFITS = 50
_FINAL_PATIENCE = 10


class StalledError(RuntimeError):
    """Tempering does not reach the target."""


@dataclass(frozen=True, kw_only=True)
class Tempered:
    particles: Particles
    """Those of one chain after those of another. Copies of one ancestor are neighbours."""
    modes: np.ndarray
    """Of each chain's particles, numbered from the heaviest."""
    betas: np.ndarray
    acceptance: np.ndarray
    """For each chain and stage."""
    log_evidence: np.ndarray
    """Each chain's log of the target's mass over that of the source, where the target has any."""
    least_error: float
    """The standard error of their mean, for independent particles that may lag behind beta."""
    ends: np.ndarray
    """What bridge sampling needs. For source and target, the log of the density over that of a
    mixture: at draws of the mixture and at particles, by chain."""
    correlation: float
    """The largest between the particles before and after their last moves."""


def _weights(log_ratios: np.ndarray, increase: float) -> np.ndarray:
    weights = np.exp(increase * (log_ratios - log_ratios.max(axis=1, keepdims=True)))
    return weights / weights.sum(axis=1, keepdims=True)


def _effective_share(weights: np.ndarray) -> float:
    return float(1 / (weights * weights).sum(axis=1).mean() / weights.shape[1])


def _increase(log_ratios: np.ndarray, room: float, threshold: float) -> float:
    """Find the step in beta that leaves this share of effective particles."""
    if _effective_share(_weights(log_ratios, room)) >= threshold:
        return room
    low, high = math.log(_LEAST_INCREASE), math.log(room)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_safe = _effective_share(_weights(log_ratios, math.exp(middle))) >= threshold
        low, high = (middle, high) if is_safe else (low, middle)
    return math.exp(low)


def systematic_rows(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Resample, with as few repeats as weights that sum to 1 allow."""
    return np.searchsorted(np.cumsum(weights)[:-1], (rng.random() + np.arange(count)) / count)


def _settle_colonies(particles: Particles, found: Discovery, rng: np.random.Generator) -> None:
    """Give the new modes about their share of the particles, which jumps will then put right."""
    count = len(particles.positions)
    homes = rng.choice(len(found.log_shares), count, p=np.exp(found.log_shares))
    for k, colony in enumerate(found.colonies, 1):
        rows = np.flatnonzero(homes == k)
        settlers = colony.take(rng.integers(len(colony.positions), size=len(rows)))
        particles.positions[rows], particles.heights[rows] = settlers


def _against(
    swarm: Swarm, particles: Particles, mixture: Mixture, beta: int, rng: np.random.Generator
) -> np.ndarray:
    """Return log(density / mixture) at as many draws of the mixture, and then at the particles."""
    mixture = replace(mixture, second_normals=())
    draws = swarm.evaluate(mixture.draw(len(particles.positions), rng))
    return np.array(
        [
            np.where(x.heights[:, 1] > -np.inf, x.heights[:, beta], -np.inf)
            - swarm.locate(x, mixture).log_density
            for x in (draws, particles)
        ]
    )


def _settle_at_source(swarm: Swarm, particles: Particles, least_fall: float) -> Mixture:
    """Move in place, to make up for draws that follow the source only roughly, or that repeat."""
    even, mixture = np.ones(len(particles.positions)), None
    for _ in range(_MOST_REFITS):
        mixture = fit_mixture(particles.positions, even, mixture, swarm.path)
        before = particles.heights[:, 0].copy()
        mutate(swarm, particles, mixture, 0, least_fall)
        if not drift_of(before, particles.heights[:, 0]):
            break
    assert mixture is not None
    return mixture


def _settle(
    swarm: Swarm, particles: Particles, mixture: Mixture, beta: float, least_fall: float
) -> tuple[Mixture, Mutation, float]:
    """Move in place, and fit the mixture anew whenever the particles leave it behind.

    Weights cannot show mass where no particle is, but moves that drift to it can. Also return how
    far the log ratios drifted while the mixture fitted, or inf if it ceased to.
    """
    least_fall /= _FINAL_PATIENCE if beta == 1 else 1
    for refits in range(_MOST_REFITS):
        if refits:
            even = np.ones(len(particles.positions))
            mixture = fit_mixture(particles.positions, even, mixture, swarm.path)
        most_drift = particles.log_ratio.std()
        moved = mutate(swarm, particles, mixture, beta, least_fall, most_drift=most_drift)
        if moved.drift <= most_drift:
            break
    return mixture, moved, np.inf if refits else moved.drift


def temper(
    swarm: Swarm,
    particles: Particles,
    chains: int,
    rng: np.random.Generator,
    *,
    threshold: float,
    correlation_threshold: float,
    report: Callable[[float], object],
) -> Tempered:
    """Take draws of the source, at which the target is finite, to draws of the target."""
    path, count, fall = swarm.path, len(particles.positions), correlation_threshold
    size, even = count // chains, np.ones(count)
    first = particles
    mixture = first_mixture = _settle_at_source(swarm, first, fall)
    betas: list[float] = []
    beta, acceptance, log_evidence, variance, bias = 0.0, [], np.zeros(chains), 0.0, 0.0
    while beta < 1:
        log_ratios = particles.log_ratio.reshape(chains, size)
        increase = _increase(log_ratios, 1 - beta, threshold)
        if len(betas) == MOST_STAGES or beta + increase == beta:
            raise StalledError(f"beta is only {beta:.3g} after {len(betas):,} stages")
        beta = 1.0 if increase == 1 - beta else beta + increase
        weights = _weights(log_ratios, increase)
        log_evidence += logsumexp(increase * log_ratios, axis=1) - math.log(size)
        variance += max(1 / _effective_share(weights) - 1, 0) / count
        mixture = fit_mixture(particles.positions, weights.reshape(-1), mixture, path)
        rows = [k * size + systematic_rows(own, size, rng) for k, own in enumerate(weights)]
        particles = particles.take(np.concatenate(rows))
        mixture, moved, drift = _settle(swarm, particles, mixture, beta, fall)
        bias += increase * drift
        betas.append(beta)
        acceptance.append(moved.acceptance.reshape(chains, size).mean(axis=1))
        report(beta)

    last = fit_mixture(particles.positions, even, mixture, path)
    if len(last.normals) > 1 or len(mixture.normals) > 1:
        mixture, moved, drift = _settle(swarm, particles, last, 1, fall)
        bias += drift
    correlation = moved.correlation
    may_search = not path.is_noisy and path.integers < path.dimension
    if may_search and (found := search(swarm, particles, mixture, first.positions, rng)):
        _settle_colonies(particles, found, rng)
        mixture, moved, _ = _settle(swarm, particles, found.mixture, 1, fall)
        # Only the jumps can vouch for the new modes' weights.
        correlation = max(moved.correlation, moved.mode_correlation)
        bias -= found.log_shares[0]

    ends = [
        _against(swarm, first, first_mixture, 0, rng),
        _against(swarm, particles, mixture, 1, rng),
    ]
    numbers = np.argsort(np.argsort(-np.bincount(moved.components), kind="stable"))
    return Tempered(
        particles=particles,
        modes=numbers[moved.components].reshape(chains, size),
        betas=np.array(betas),
        acceptance=np.array(acceptance).T,
        log_evidence=log_evidence,
        least_error=math.sqrt(variance + bias**2),
        ends=np.reshape(ends, (2, 2, chains, size)),
        correlation=correlation,
    )
