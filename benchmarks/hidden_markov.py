"""`HiddenMarkov` beside the same models written with `scan`, and how its costs grow.

    python benchmarks/hidden_markov.py

The first table has the time of a gradient. The second has what ten times the times or the series
multiply: the time and workspace of a gradient, and the time and peak memory of 200 draws of the
states, and of their log-likelihood.
"""

import time

import numpy as np
import xarray as xr
from timing import density_of, gradients, peak_bytes

import ppl as pm

DRAWS = 200
SIZES = {
    "2 states, 1,000 times": (2, 1000, 1),
    "3 states, 1,000 times": (3, 1000, 1),
    "10 states, 1,000 times": (10, 1000, 1),
    "3 states, 30 times, 300 series": (3, 30, 300),
    "3 states, 500 times, 20 series": (3, 500, 20),
}
GROWTH = {
    "1,000 to 10,000 times": [(3, 1000, 1), (3, 10_000, 1)],
    "10,000 to 100,000 times": [(3, 10_000, 1), (3, 100_000, 1)],
    "100 to 1,000 series of 30 times": [(3, 30, 100), (3, 30, 1000)],
    "30 to 300 times of 100 series": [(3, 30, 100), (3, 300, 100)],
}


def with_family(log_moves, start, emissions, y):
    pm.HiddenMarkov("y", logit_P=log_moves, emissions=emissions, initial=start, observed=y)


def with_scan(log_moves, start, emissions, y):
    """The forward algorithm in logarithms, for all series at once."""
    scores = pm.logp(emissions, y.T[..., None])
    log_moves = pm.math.special.log_softmax(log_moves, axis=-1)

    def step(now, own, forward):
        moves = log_moves if log_moves.ndim == 2 else now
        return own + pm.math.logsumexp(forward[..., None] + moves, axis=-2)

    times = scores if log_moves.ndim == 2 else log_moves.swapaxes(0, 1)
    first = np.log(start) + scores[0]
    forward = pm.scan(step, [times[1:], scores[1:]], [first], return_updates=False)
    pm.Potential("y", pm.math.logsumexp(forward[-1], axis=-1))


def model_of(states, times, series, write=with_family, has_covariate=False):
    rng = np.random.default_rng(0)
    y = rng.normal(2.0 * rng.integers(states, size=(series, times)))
    with pm.Model() as model:
        logits = pm.Normal("a", shape=(states, states))
        if has_covariate:
            logits += pm.Normal("b", shape=logits.shape) * rng.normal(size=(series, times, 1, 1))
        mu = 2.0 * np.arange(states) + pm.Normal("mu", shape=states)
        sigma = pm.HalfNormal("sigma", shape=states)
        write(logits, np.full(states, 1 / states), pm.Normal.dist(mu, sigma), y)
    return model


def cpu_seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def best_of(calls, rounds=15):
    """By CPU time, since a busy machine interrupts a long call more often than a short one."""
    return np.min([[cpu_seconds(call) for call in calls] for _ in range(rounds)], axis=0)


def gradient_seconds(kernels):
    count = max(1, int(2e7 / kernels[0].cost))
    return best_of([gradients(kernel, count) for kernel in kernels]) / count


def beside_scan(sizes, has_covariate):
    kernels = [density_of(model_of(*sizes, x, has_covariate)) for x in (with_family, with_scan)]
    position = np.random.default_rng(1).normal(size=kernels[0].inputs[0].shape)
    for ours, theirs in zip(*[kernel.load()(position) for kernel in kernels], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8)
    return gradient_seconds(kernels)


def afterwards(model):
    """Return calls that draw the states and compute the log-likelihood, for draws of the prior."""
    prior = pm.sample_prior_predictive(DRAWS, model, var_names=["a", "mu", "sigma"], random_seed=1)
    draws, quiet = xr.Dataset(dict(prior["prior"].data_vars)), {"progressbar": False}
    return [
        lambda: pm.sample_posterior_predictive(draws, model, var_names=["y_states"], **quiet),
        lambda: pm.compute_log_likelihood(draws, model=model, extend_inferencedata=False, **quiet),
    ]


def growth(sizes):
    models = [model_of(*x) for x in sizes]
    kernels = [density_of(model) for model in models]
    pairs = [gradient_seconds(kernels), [kernel.workspace_size for kernel in kernels]]
    for calls in zip(*map(afterwards, models), strict=True):
        pairs += [best_of(calls, rounds=2), [peak_bytes(call) for call in calls]]
    return [large / small for small, large in pairs]


if __name__ == "__main__":
    print(f"{'':34}{'constant transitions':>34}{'with a covariate':>34}")
    for name, sizes in SIZES.items():
        times = [1e6 * beside_scan(sizes, has_covariate) for has_covariate in (False, True)]
        cells = [f"{a:9.1f} us, scan{b:8.1f} us{b / a:5.1f}x" for a, b in times]
        print(f"{name:34}" + "".join(f"{cell:>34}" for cell in cells), flush=True)
    print(f"\n{'':34}{'gradient':>16}{'states':>16}{'log-likelihood':>16}")
    print(f"{'':34}" + 3 * f"{'time':>8}{'memory':>8}")
    for name, sizes in GROWTH.items():
        print(f"{name:34}" + "".join(f"{ratio:8.1f}" for ratio in growth(sizes)), flush=True)
