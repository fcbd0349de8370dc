"""Adaptive tempering (Del Moral, Doucet and Jasra 2006): reweight, resample, move.

Chains are populations that never exchange a particle. They share the temperatures and the moves,
which are tuned on all of them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from samplers.smc.mutation import Mutation, drift, fit_mixture, mutate
from samplers.smc.scouts import Discovery, search
from samplers.smc.swarm import Particles, Swarm

MOST_STAGES = 5000
_LEAST_INCREASE = 1e-300
_BISECTIONS = 24
_MOST_DRIFT = 0.15
_FINAL_PATIENCE = 10
_COUNTABLE_SHARE = 0.05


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
    path, count = swarm.path, len(particles.positions)
    size, even = count // chains, np.ones(count)
    # Moves at the source make up for draws that follow it only roughly, or that repeat.
    mixture = fit_mixture(particles.positions, even, None, path)

    def moved_at(beta: float, particles: Particles) -> Mutation:
        patience = _FINAL_PATIENCE if beta == 1 else 1
        return mutate(swarm, particles, mixture, beta, correlation_threshold / patience)

    moved, first = moved_at(0, particles), particles.positions
    betas: list[float] = []
    beta, acceptance, log_evidence, variance = 0.0, [], np.zeros(chains), 0.0

    room, bias = 1.0, 0.0
    while beta < 1:
        log_ratios = particles.log_ratio.reshape(chains, size)
        increase = _increase(log_ratios, min(room, 1 - beta), threshold)
        if len(betas) == MOST_STAGES or beta + increase == beta:
            raise StalledError(f"beta is only {beta:.3g} after {len(betas):,} stages")
        after = 1.0 if increase == 1 - beta else beta + increase
        weights = _weights(log_ratios, increase)
        mixture = fit_mixture(particles.positions, weights.reshape(-1), mixture, path)
        rows = [k * size + systematic_rows(own, size, rng) for k, own in enumerate(weights)]
        trial = particles.take(np.concatenate(rows))
        resampled = trial.log_ratio
        moved = moved_at(after, trial)
        # Weights cannot show mass where no particle is. Moves that drift to it can.
        if (lag := increase * abs(drift(resampled, trial.log_ratio))) > _MOST_DRIFT:
            room = increase / 2
            continue
        particles, beta, room = trial, after, min(2 * room, 1)
        log_evidence += logsumexp(increase * log_ratios, axis=1) - math.log(size)
        variance += (1 / _effective_share(weights) - 1) / count
        bias += lag
        betas.append(beta)
        acceptance.append(moved.acceptance.reshape(chains, size).mean(axis=1))
        report(beta)

    before, mixture = mixture, fit_mixture(particles.positions, even, mixture, path)
    known = len(mixture.normals)
    if known > 1 or len(before.normals) > 1:
        moved = moved_at(1, particles)
    if path.has_gradient and (found := search(swarm, particles, mixture, first, rng)):
        _settle_colonies(particles, found, rng)
        mixture = found.mixture
        moved = moved_at(1, particles)
        # Only the jumps can vouch for the new modes' weights.
        moved = moved._replace(correlation=max(moved.correlation, moved.mode_correlation))
        # So far the evidence is that of the modes that tempering kept.
        shares = (moved.components < known).reshape(chains, size).mean(axis=1)
        is_countable = shares.min() > _COUNTABLE_SHARE
        log_evidence -= np.log(shares) if is_countable else found.log_shares[0]
        variance += (1 / max(shares.mean(), _COUNTABLE_SHARE) - 1) / count

    numbers = np.argsort(np.argsort(-np.bincount(moved.components), kind="stable"))
    return Tempered(
        particles=particles,
        modes=numbers[moved.components].reshape(chains, size),
        betas=np.array(betas),
        acceptance=np.array(acceptance).T,
        log_evidence=log_evidence,
        least_error=math.sqrt(max(variance, 0) + bias**2),
        correlation=moved.correlation,
    )
