import numpy as np

import ppl as pm


def test_the_default_metric_does_not_diverge_on_a_ridge_that_bends():
    """With much data to a group, z * spread is pinned, and a straight stretch along it overshoots.

    Stretching as far as the covariance suggests gives about 35 divergences to a fit.
    """
    rng = np.random.default_rng(1)
    group, x = rng.integers(0, 8, 400), rng.normal(size=400)
    y = rng.normal(rng.normal(0, 1, 8)[group] + x)
    with pm.Model():
        effects = pm.Normal("mean", 0, 5) + pm.HalfNormal("spread", 2) * pm.Normal("z", shape=8)
        pm.Normal("y", effects[group] + pm.Normal("slope") * x, pm.HalfNormal("sigma"), observed=y)
        fit = pm.sample(
            chains=32, random_seed=0, progressbar=False, compute_convergence_checks=False
        )
    assert fit["sample_stats"]["diverging"].sum() < 8 * 5
