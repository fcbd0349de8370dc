"""How far chains of draws lie from independent reference draws."""

import numpy as np

import ppl as pm

_LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
_BATCHES = 40
_WIDEST_ERROR = 0.015
"""Chains that barely mix must not pass on the strength of their wide errors."""
DRAWS = 2000
REFERENCE_DRAWS = 20_000


def quiet(rng):
    return {"random_seed": int(rng.integers(2**31)), "progressbar": False}


def fit(model, rng, draws, **options):
    options |= {"model": model, "cores": 1, "compute_convergence_checks": False}
    return pm.sample(draws, **quiet(rng), **options)


def stacked(result, group):
    """Return a group's variables, with its chains laid end to end."""
    return {name: np.concatenate(x.values) for name, x in result[group].data_vars.items()}


def distance(draws, reference):
    """Return the largest gap between two distribution functions, in standard errors."""
    reference = reference[~np.isnan(reference)]
    if np.isnan(draws).any():
        return np.inf
    # The slack keeps a constant, such as a correlation of 1, from differing by its rounding.
    points = np.quantile(reference, _LEVELS, method="nearest")
    points = points + 1e-12 * abs(points)
    expected = (reference[:, None] <= points).mean(0)
    batches = (draws[:, None] <= points).reshape(_BATCHES, -1, len(points)).mean(1)
    spread = np.maximum(expected * (1 - expected), 1e-4)
    error = np.minimum(batches.std(0, ddof=1) / np.sqrt(_BATCHES), _WIDEST_ERROR)
    variance = np.maximum(error**2, 0.5 * spread / len(draws)) + spread / len(reference)
    scores = (batches.mean(0) - expected) / np.sqrt(variance)
    return scores[abs(scores).argmax()]


def distances(route, draws, reference):
    return {f"{route}: {name}": distance(draws[name], x) for name, x in reference.items()}
