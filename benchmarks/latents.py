"""Unknowns that are integrated out, against the same models sampled as they are written.

    python benchmarks/latents.py

ESS is the smallest bulk or tail ESS of any free variable. Both figures are medians over seeds, and
the time is that of a repeated fit on one core.
"""

import time
import warnings

import numpy as np
from timing import fit, least_ess

import ppl as pm

SEEDS = 3


def errors_in_variables(rng, rows=200):
    truth = rng.normal(1, 1, rows)
    x = pm.Normal("x", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2), shape=rows)
    pm.Normal("w", x, pm.HalfNormal("s", 1), observed=rng.normal(truth, 0.5))
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=rng.normal(1 + 2 * truth, 0.5))


def series(rng, rho, length):
    x = rng.normal(0, 0.5, length)
    for t in range(1, length):
        x[t] += np.dot(rho[:t], x[t - 1 :: -1][: len(rho)])
    return rng.normal(x, 0.3)


def autoregression(rng, rho=(0.8,), length=300):
    start, slopes = pm.Normal.dist(0, 2), pm.Normal("rho", 0, 0.5, shape=len(rho))
    x = pm.AR("x", slopes, pm.HalfNormal("tau", 1), init_dist=start, shape=length)
    mean = pm.Normal("a", 0, 1) + x
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=series(rng, rho, length))


def three_lags(rng):
    autoregression(rng, (0.5, 0.4, -0.3))


def walk_with_gaps(rng, length=300):
    y = np.where(rng.random(length) < 0.1, np.nan, series(rng, (1.0,), length))
    start = pm.Normal.dist(0, 10)
    x = pm.GaussianRandomWalk("x", 0, pm.HalfNormal("tau", 1), init_dist=start, shape=length)
    pm.Normal("y", x, pm.HalfNormal("sigma", 1), observed=y)


def groups_of_four(rng, groups=200, size=4):
    group, x = np.repeat(np.arange(groups), size), rng.normal(size=groups * size)
    effect = pm.Normal("effect", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1), shape=groups)
    y = rng.normal(rng.normal(size=groups)[group] + x)
    pm.Normal("y", effect[group] + pm.Normal("b") * x, pm.HalfNormal("sigma", 1), observed=y)


def missing_outcomes(rng, rows=2000, share=0.02):
    x = rng.normal(size=(rows, 8))
    y = np.where(rng.random(rows) < share, np.nan, rng.normal(x.sum(1)))
    pm.Normal("y", x @ pm.Normal("b", 0, 5, shape=8), pm.HalfNormal("sigma", 1), observed=y)


def none_missing(rng):
    missing_outcomes(rng, share=0)


def measure(build, reparameterize):
    with pm.Model() as model, warnings.catch_warnings(action="ignore"):
        build(np.random.default_rng(0))
    fit(model, draws=10, tune=10, reparameterize=reparameterize)
    figures = []
    for seed in range(SEEDS):
        started = time.process_time()
        result = fit(model, seed, reparameterize=reparameterize, cores=1)
        seconds, names = time.process_time() - started, [x.name for x in model.free_RVs]
        figures.append((least_ess(result, names), seconds))
    return np.median(figures, axis=0)


MODELS = [
    *(errors_in_variables, autoregression, three_lags, walk_with_gaps, groups_of_four),
    *(missing_outcomes, none_missing),
]

if __name__ == "__main__":
    print(f"{'':22}{'as written':>20}{'default':>20}")
    for build in MODELS:
        figures = [measure(build, reparameterize) for reparameterize in (False, True)]
        row = "".join(f"{ess:8,.0f} in {seconds:6.3f} s" for ess, seconds in figures)
        print(f"{build.__name__:22}{row}", flush=True)
