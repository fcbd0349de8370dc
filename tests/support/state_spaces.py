"""State-space models as plain arrays, and what statsmodels and exact arithmetic make of them."""

import mpmath
import numpy as np
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from ppl.distributions.leaves import distribution_of, random_leaves
from ppl.distributions.stacks import StackEvaluator
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import constant

_OWN_AXES = {
    "transition": 2,
    "design": 2,
    "state_cov": 2,
    "obs_cov": 2,
    "state_intercept": 1,
    "obs_intercept": 1,
}


def covariances(rng, *shape, rank=None):
    factor = rng.normal(size=(*shape, rank or shape[-1]))
    return factor @ factor.mT


def random_system(seed, states, readings, times=(), rank=None):
    """Return the family's arguments. With `times`, every matrix has those leading axes."""
    rng = np.random.default_rng(seed)
    return {
        "transition": rng.normal(size=(*times, states, states)) * 0.7 / states**0.5,
        "design": rng.normal(size=(*times, readings, states)),
        "state_cov": covariances(rng, *times, states, rank=rank),
        "obs_cov": covariances(rng, *times, readings) + 0.1 * np.eye(readings),
        "state_intercept": rng.normal(size=(*times, states)),
        "obs_intercept": rng.normal(size=(*times, readings)),
        "initial_mean": rng.normal(size=states),
        "initial_cov": covariances(rng, states),
    }


def with_gaps(seed, *shape, share=0.25):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < share, np.nan, rng.normal(size=shape))


def by_statsmodels(y, system):
    """Smooth one series of shape (time, readings)."""
    smoother = KalmanSmoother(y.shape[1], len(system["initial_mean"]), tolerance=0)
    smoother.bind(np.array(y))
    smoother["selection"] = np.eye(smoother.k_states)
    for name, ndim in _OWN_AXES.items():
        if (x := system.get(name)) is not None:
            smoother[name] = np.moveaxis(x, 0, -1) if np.ndim(x) > ndim else x
    smoother.initialize_known(system["initial_mean"], system["initial_cov"])
    return smoother.smooth()


def scores(rv, y):
    series = distribution_of(rv)
    return series.logp_by_time(constant(y), **series.params).eval()


def smoothed(rv, y):
    """Return the mean and covariances of the states' draws, which are affine in the noises."""
    states = distribution_of(rv).states_given(constant(y))
    noises = random_leaves([states])
    sizes = [x.static_size for x in noises]
    units = np.eye(sum(sizes) + 1)[:, 1:]
    stacks = np.split(units, np.cumsum(sizes)[:-1], axis=1)
    given = {x.attr: a.reshape(-1, *x.shape) for x, a in zip(noises, stacks, strict=True)}
    (draws,) = StackEvaluator([states])(given, len(units))
    slopes = draws[1:] - draws[0]
    return draws[0], np.einsum("k...i,k...j->...ij", slopes, slopes)


def smoothed_mean(rv, y):
    states = distribution_of(rv).states_given(constant(y))
    return evaluate([states], {x: np.zeros(x.shape) for x in random_leaves([states])})[0]


def exactly(y, rv):
    """Return the log density and the first smoothed state of a series of numbers, to 60 digits."""
    params = {name: x.eval() for name, x in distribution_of(rv).params.items()}
    with mpmath.workdps(60):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        move, see, shocks, noise = [exact(params[name][0]) for name in list(_OWN_AXES)[:4]]
        mean, cov = exact(params["initial_mean"]), exact(params["initial_cov"])
        first, across, total = mean, cov, 0
        for value in y:
            if not np.isnan(value):
                shared, error = cov @ see[0], value - see[0] @ mean
                variance = see[0] @ shared + noise[0, 0]
                total -= (mpmath.log(2 * mpmath.pi * variance) + error**2 / variance) / 2
                gain = across @ see[0] / variance
                first, across = first + gain * error, across - np.outer(gain, shared)
                mean, cov = (
                    mean + shared * (error / variance),
                    cov - np.outer(shared, shared / variance),
                )
            mean, cov, across = move @ mean, move @ cov @ move.T + shocks, across @ move.T
        return float(total), first.astype(float)
