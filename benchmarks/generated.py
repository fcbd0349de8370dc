"""Models of common shapes, on generated data."""

import numpy as np

import ppl as pm


def logistic_data(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    logit = 0.3 + x @ rng.normal(size=columns) / np.sqrt(columns)
    return x, (rng.logistic(size=rows) < logit).astype(int)


def logistic_on(x, y):
    with pm.Model() as model:
        logit = pm.Flat("intercept") + x @ pm.Flat("slopes", shape=x.shape[1])
        pm.Bernoulli("y", logit_p=logit, observed=y)
    return model


def logistic(rows=3020, columns=2, seed=0):
    return logistic_on(*logistic_data(rows, columns, seed))


def correlated_regression(rows=5000, columns=24, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 1)) + 0.2 * rng.normal(size=(rows, columns))
    y = rng.normal(2 + x @ rng.normal(size=columns))
    with pm.Model() as model:
        mu = pm.Normal("intercept", 0, 10) + x @ pm.Normal("slopes", shape=columns)
        pm.Normal("y", mu, pm.HalfNormal("sigma", 3), observed=y)
    return model


def _grouped(rows, groups, seed):
    rng = np.random.default_rng(seed)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    effects = pm.Normal("mean") + pm.HalfNormal("spread") * pm.Normal("z", shape=groups)
    truth = rng.normal(0, 0.5, groups)[group] + 0.6 * x
    return rng, effects[group] + pm.Normal("slope") * x, truth


def varying_intercepts(rows=12_000, groups=400, seed=0):
    with pm.Model() as model:
        rng, mu, truth = _grouped(rows, groups, seed)
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=rng.normal(truth))
    return model


def grouped_counts(rows=5000, groups=100, seed=0):
    with pm.Model() as model:
        rng, log_rate, truth = _grouped(rows, groups, seed)
        pm.Poisson("y", pm.math.exp(log_rate), observed=rng.poisson(np.exp(truth)))
    return model


def mixture(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(rng.choice([-3, 0, 3], rows), 0.7)
    ordered = pm.distributions.transforms.ordered
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3, shape=3, transform=ordered, initval=[-2.0, 0, 2])
        pm.NormalMixture("y", pm.Dirichlet("w", [5, 5, 5]), mu, pm.HalfNormal("sigma"), observed=y)
    return model


def smoothing(steps=500, seed=0):
    """Exponential smoothing: a recurrence."""
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.normal(0, 0.3, steps)) + rng.normal(size=steps)
    with pm.Model() as model:
        rate = pm.Beta("rate", 2, 2)
        levels = pm.scan(
            lambda value, level: level + rate * (value - level),
            sequences=[y[:-1]],
            outputs_info=[pm.Normal("first")],
            return_updates=False,
        )
        pm.Normal("y", levels, pm.HalfNormal("sigma"), observed=y[1:])
    return model


def independent(size):
    """As cheap a gradient as there is, so all else weighs the most."""
    with pm.Model() as model:
        pm.Normal("x", shape=size)
    return model


def chain_of_scalars(length):
    with pm.Model() as model:
        x = pm.Normal("x0")
        for i in range(1, length):
            x = pm.Normal(f"x{i}", 0.9 * x, 1)
    return model


MODELS = [logistic, correlated_regression, varying_intercepts, grouped_counts, mixture, smoothing]
