"""Normal latents in normal noise, written in many ways, and some that only look like them."""

import warnings

import numpy as np

import ppl as pm
import ppl.math as pt

N = 9
_RNG = np.random.default_rng(0)
Y, W, U = _RNG.normal(size=(3, N))
GAPS = np.where(np.isin(np.arange(N), [0, 3, 4, N - 1]), np.nan, Y)
PANEL = _RNG.normal(size=(3, N))
GROUPS = np.array([0, 0, 0, 1, 2, 2, 4, 5, 5, 7, 8, 8])
START = pm.Normal.dist(0.5, 2)


def model_of(body):
    """Call `body(a, b, s, t)` with two real unknowns and two scales."""
    with pm.Model() as model, warnings.catch_warnings(action="ignore", category=UserWarning):
        body(pm.Normal("a"), pm.Normal("b"), pm.HalfNormal("s"), pm.HalfNormal("t"))
    return model


def errors_in_variables(a, b, s, t):
    x = pm.Normal("x", a, t, shape=N)
    pm.Normal("w", x, s, observed=W)
    pm.Normal("y", a + b * x, 0.3 + t, observed=Y)


def non_centred_with_gaps(a, b, s, t):
    x = pm.Deterministic("true", a + t * pm.Normal("x", shape=N))
    pm.Normal("w", x, 0.2 + U**2, observed=GAPS)
    pm.Normal("y", U - x * pt.exp(b * U) / t, s, observed=Y)


def two_predictors(a, b, s, t):
    x, z = pm.Normal("x", a, t, shape=N), pm.Normal("z", U, 1, shape=N)
    pm.Normal("w", pt.stack([x, z]), s, observed=PANEL[:2])
    pm.Normal("y", a * x + b * z, t, observed=Y)


def matrix_of_predictors(a, b, s, t):
    x = pm.Normal("x", 0, pt.stack([t, 1, 2 * t]), shape=(N, 3))
    pm.Normal("w", x, s, observed=PANEL.T)
    pm.Normal("y", x @ pt.stack([a, b, a * b]) + (x * [1, 0, 2]).sum(-1), t, observed=Y)


def small_groups(a, b, s, t):
    x = pm.Normal("x", a, t, shape=N)
    pm.Normal("y", x[GROUPS] + b * GROUPS, s, observed=np.cos(np.arange(len(GROUPS))))


def rows_apart(a, b, s, t):
    x = pm.Normal("x", a, t, shape=N)
    pm.Normal("w", pt.concatenate([(b * U)[:3], (U * x)[::-1][:6]]), s, observed=W)
    pm.Normal("y", pt.switch(U > 0, x, a) + pt.switch(b < U, 2, -x), s, observed=Y)


def missing_predictor(a, b, s, t):
    x = pm.Normal("x", a, t, observed=np.r_[GAPS, GAPS])
    pm.Normal("y", b * x, s, observed=np.r_[W, U])


def walk(a, b, s, t):
    x = pm.GaussianRandomWalk("x", a, t, init_dist=START, shape=N)
    pm.Normal("y", x + b * U, s, observed=GAPS)


def walk_of_shocks(a, b, s, t):
    x = a + pt.cumsum(b + t * pm.Normal("x", shape=(N, 3)), axis=0)
    pm.Normal("y", x, s, observed=PANEL.T)


def autoregression(a, b, s, t):
    x = pm.AR("x", a, t, init_dist=pm.Normal.dist(b, t), shape=N)
    pm.Normal("y", b * x, s, observed=np.array([Y, W]))


def three_lags(a, b, s, t):
    start = pm.Normal.dist([0, 1, 2], [1, 2, 3])
    x = pm.AR("x", pt.stack([0.2, a, b, -0.3]), t, constant=True, init_dist=start, shape=N)
    pm.Normal("y", x, s, observed=GAPS)


def batches(a, b, s, t):
    rho = pt.stack([a, b]) * np.array([[1], [0.5], [-1]])
    x = pm.AR("x", rho, t * np.array([1, 2, 3]), init_dist=START, shape=(3, N))
    pm.Normal("y", x + U, s, observed=np.where(PANEL > 1, np.nan, PANEL))


def trend_cycle_and_predictor(a, b, s, t):
    x = pm.GaussianRandomWalk("x", 0, t, init_dist=START, shape=N)
    z = pm.AR("z", pt.stack([a, b]), 0.5, init_dist=START, shape=N)
    v = pm.Normal("v", a, shape=N)
    pm.Normal("w", v, t, observed=W)
    pm.Normal("y", x + z + b * v, s, observed=GAPS)


def batches_with_trends(a, b, s, t):
    x = pm.GaussianRandomWalk("x", 0, t, init_dist=START, shape=(2, N))
    z = pm.AR("z", pt.stack([a, b]), 0.5, init_dist=START, shape=(3, N))
    pm.Normal("y", pt.concatenate([x + z[:2], z[2:]]), s, observed=PANEL)


def product(a, b, s, t):
    x, z = pm.Normal("x", a, t, shape=N), pm.Normal("other", b, shape=N)
    pm.Normal("y", x * z + z, s, observed=Y)


INTEGRATED = [
    *(errors_in_variables, non_centred_with_gaps, two_predictors, matrix_of_predictors),
    *(small_groups, rows_apart, missing_predictor, product),
    *(walk, walk_of_shocks, autoregression, three_lags, batches, trend_cycle_and_predictor),
    batches_with_trends,
]
