"""Moving particles at one temperature, until they have forgotten where they were."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from samplers.smc.mixtures import Normal, find_modes, fit_normal
from samplers.smc.swarm import Mixture, Particles, Path, Swarm

_MOST_STEPS = 300
_FORGOTTEN = 0.1
"""A correlation with the start that is as good as none."""
_MOST_ROWS = 4096
_HMC_ACCEPTANCE, _WALK_ACCEPTANCE = 0.8, 0.3
_LARGEST_STEP = 2.0
_MOST_SEARCHES = 10
_ERRORS_OF_A_DRIFT = 3.0
_ROUNDING = 1e-6
_FEWEST_IN_A_HALF = 30
_LEAST_EFFECTIVE_SHARE = 0.02
_EVEN_SHARE = 0.5
"""Of the jumps go to all modes alike, so that a small one fills as soon as it gains mass."""
_HOPELESS_JUMPS = 0.01
_ENOUGH_JUMPS = 0.25
"""With so many accepted, a random walk is not worth its densities."""


def first_step_size(path: Path) -> float:
    return path.dimension**-0.25 if path.has_gradient else 2 / path.dimension**0.5


def mixture_of(normals: Sequence[Normal], masses: np.ndarray, step_sizes: np.ndarray) -> Mixture:
    shares = (1 - _EVEN_SHARE) * masses / masses.sum() + _EVEN_SHARE / len(masses)
    return Mixture(normals, shares, step_sizes)


def _fitted(positions: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> Normal:
    """A mode that has just lost its mass keeps the shape that it had."""
    own = weights[rows]
    is_sound = own.sum() ** 2 > _LEAST_EFFECTIVE_SHARE * len(own) * (own @ own)
    return fit_normal(positions[rows], own if is_sound else None)


def fit_mixture(
    positions: np.ndarray, weights: np.ndarray, before: Mixture | None, path: Path
) -> Mixture:
    """Fit a component to each mode, with the step size of the nearest one `before`.

    Each half of the particles gets the fit to the other half. Its own would explain it too well,
    so it would accept too many jumps, which in 100 dimensions lowers the log evidence by about 2.
    """
    modes, fits = find_modes(positions), []
    for rows in modes:
        is_first = rows < len(positions) // 2
        others = [rows[~is_first], rows[is_first]]
        others = others if min(map(len, others)) >= _FEWEST_IN_A_HALF else [rows, rows]
        fits.append([_fitted(positions, weights, part) for part in others])
    normals, second_normals = zip(*fits, strict=True)
    if before is None:
        step_sizes = np.full(len(modes), first_step_size(path))
    else:
        means = np.array([x.mean for x in normals])
        distances = [np.linalg.norm(x.standardised(means), axis=1) for x in before.normals]
        step_sizes = before.step_sizes[np.argmin(distances, axis=0)]
    masses = np.array([weights[rows].sum() for rows in modes])
    return replace(mixture_of(normals, masses, step_sizes), second_normals=second_normals)


class Mutation(NamedTuple):
    components: np.ndarray
    """Where each particle ended."""
    acceptance: np.ndarray
    """Each particle's mean, over all kinds of move."""
    correlation: float
    """The largest that is left between start and end, within the modes."""
    mode_correlation: float
    """The same, of which mode a particle is in."""
    drift: float
    """How far the mean log ratio moved, unless that may be chance."""


def _features(particles: Particles, components: np.ndarray, mixture: Mixture) -> np.ndarray:
    """Return unit columns: the place within a mode, the height within it, and then the mode."""
    some = slice(None, None, 1 + len(components) // _MOST_ROWS)
    components, positions = components[some], particles.positions[some]
    means, scales = np.array([(x.mean, x.scale) for x in mixture.normals]).swapaxes(0, 1)
    scores = (positions - means[components]) / scales[components]
    members = components[:, None] == np.arange(len(mixture.normals))
    ranks, levels = np.empty(len(components)), np.rint(particles.log_ratio[some] / _ROUNDING)
    for rows in members.T:
        ordered = np.sort(own := levels[rows])
        ranks[rows] = (ordered.searchsorted(own) + ordered.searchsorted(own, "right")) / len(own)
    table = np.column_stack([scores.clip(-4, 4), ranks, members])
    table -= table.mean(axis=0)
    return table / np.maximum(np.sqrt(np.einsum("ij,ij->j", table, table)), 1e-9)


def drift_of(before: np.ndarray, after: np.ndarray) -> float:
    """Return the mean change of the particles' log densities, or 0 if it may be chance."""
    change = after - before
    noise = _ERRORS_OF_A_DRIFT * change.std() / len(change) ** 0.5
    return float(change.mean()) if abs(change.mean()) > max(noise, _ROUNDING) else 0.0


def _tune(mixture: Mixture, components: np.ndarray, rates: np.ndarray, path: Path) -> bool:
    """Adapt the step sizes in place. Return whether one was far too large."""
    if path.is_noisy:  # where no step is small enough to be accepted
        return False
    wanted = _HMC_ACCEPTANCE if path.has_gradient else _WALK_ACCEPTANCE
    totals, counts = (np.bincount(components, x, len(mixture.shares)) for x in (rates, None))
    means = (totals + wanted) / (counts + 1)
    sizes = mixture.step_sizes * np.exp(2 * (means - wanted) / wanted**0.5)
    mixture.step_sizes[:] = np.minimum(sizes, _LARGEST_STEP)
    return bool((means < wanted / 2).any())


def mutate(
    swarm: Swarm,
    particles: Particles,
    mixture: Mixture,
    beta: float,
    least_fall: float,
    jumps: bool = True,
    most_drift: float = np.inf,
) -> Mutation:
    """Step in place while a correlation with the start falls by `least_fall` for each step.

    It also goes on while the log ratios drift, but gives up once they are `most_drift` away.
    """
    path = swarm.path
    components = swarm.locate(particles, mixture).component
    start = _features(particles, components, mixture)
    correlations, accepted = np.ones(start.shape[1]), np.zeros(len(components))
    done, moves, walks = 0, 0, path.has_gradient or not jumps
    first_ratios, drifted = particles.log_ratio, 0.0
    while done < _MOST_STEPS and drifted <= most_drift:
        steps, log_ratios = max(done // 3, 1), particles.log_ratio
        places, rates = swarm.move(particles, mixture, beta, steps, walks=walks, jumps=jumps)
        has_walked = walks and path.integers < path.dimension
        is_searching = has_walked and _tune(mixture, components, rates[:, 0], path)
        done, moves = done + steps, moves + steps * (has_walked + jumps)
        accepted += steps * rates.sum(axis=1)
        drifted = abs(drift_of(first_ratios, particles.log_ratio))
        components, before = places.component, correlations
        correlations = np.einsum("ij,ij->j", start, _features(particles, components, mixture))
        goes_on = (correlations > _FORGOTTEN) & (before - correlations > least_fall * steps)
        if has_walked and len(mixture.normals) == 1 and rates[:, 1].mean() < _HOPELESS_JUMPS:
            jumps = False
        if not walks and rates[:, 1].mean() < _ENOUGH_JUMPS:
            walks = True
        elif not (
            goes_on.any()
            or drift_of(log_ratios, particles.log_ratio)
            or (is_searching and done < _MOST_SEARCHES)
        ):
            break
    within, between = np.split(correlations, [path.dimension + 1])
    return Mutation(
        components, accepted / moves, float(within.max()), float(between.max()), drifted
    )
