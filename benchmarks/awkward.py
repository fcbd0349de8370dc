"""Everyday models whose posteriors are far from normal, on generated data."""

import numpy as np

import ppl as pm


def correlated_slopes(rng):
    group, x = rng.integers(0, 80, 3000), rng.normal(size=3000)
    truth = rng.multivariate_normal([1, 0.3], [[0.5, 0.1], [0.1, 0.1]], 80)[group]
    y = rng.negative_binomial(5, 5 / (5 + np.exp(truth[:, 0] + truth[:, 1] * x)))
    factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    b = pm.Normal("b", 0, 2, shape=2) + pm.Normal("z", shape=(80, 2)) @ factor.T
    mean = pm.math.exp(b[group, 0] + b[group, 1] * x)
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.2), observed=y)


def crossed_rich_groups(rng):
    rows, columns = rng.integers(0, 40, 8000), rng.integers(0, 6, 8000)
    y = rng.normal(rng.normal(1, 1, 40)[rows] + rng.normal(0, 0.3, 6)[columns])
    a = pm.Normal("mu", 0, 5) + pm.HalfNormal("a_sd", 2) * pm.Normal("a", shape=40)
    b = pm.HalfNormal("b_sd", 2) * pm.Normal("b", shape=6)
    pm.Normal("y", a[rows] + b[columns], pm.HalfNormal("sigma"), observed=y)


def spectral_gp(rng):
    x = np.sort(rng.uniform(0, 10, 400))
    y = rng.normal(np.sin(1.5 * x) + 0.3 * x, 0.3)
    kernel = pm.HalfNormal("eta", 2) ** 2 * pm.gp.cov.Matern52(1, ls=pm.InverseGamma("ls", 5, 8))
    f = pm.gp.HSGP(m=[40], c=1.5, cov_func=kernel).prior("f", X=x[:, None])
    pm.Normal("y", pm.Normal("a", 0, 2) + f, pm.HalfNormal("sigma"), observed=y)


def softmax(rng):
    x = rng.normal(size=(600, 20)) @ (np.eye(20) + 0.2)
    y = (x @ rng.normal(0, 0.3, (20, 4)) + rng.gumbel(size=(600, 4))).argmax(1)
    slopes = pm.Normal("slopes", 0, pm.HalfNormal("sd"), shape=(20, 4))
    pm.Categorical("y", logit_p=x @ slopes + pm.Normal("a", shape=4), observed=y)


def one_factor(rng):
    y = rng.normal(rng.normal(size=(200, 1)) * rng.normal(1, 0.3, 10), 0.6)
    mean = pm.Normal("factor", shape=(200, 1)) * pm.HalfNormal("loading", 2, shape=10)
    mean += pm.Normal("a", shape=10)
    pm.StudentT("y", nu=8, mu=mean, sigma=pm.HalfNormal("sigma", shape=10), observed=y)


def sparse_regression(rng):
    x = rng.normal(size=(100, 60)) @ (np.eye(60) + 0.05)
    y = rng.normal(x[:, :4] @ [2, -1, 1, 0.5])
    scale = pm.HalfCauchy("local", 1, shape=60) * pm.HalfCauchy("tau", 0.1)
    pm.Normal("y", x @ (pm.Normal("z", shape=60) * scale), pm.HalfNormal("sigma", 2), observed=y)


def banana(rng):
    pm.Potential("bend", -0.5 * ((pm.Flat("y") - pm.Normal("x") ** 2) / 0.3) ** 2)


def hidden_funnel(rng):
    """Neal's, where centring cannot see it."""
    v, x = pm.Normal("v", 0, 3), pm.Flat("x", shape=9)
    pm.Potential("spread", -0.5 * (x**2 * pm.math.exp(-v) + v).sum())


def change_point(rng):
    t = np.arange(100.0)
    rate = pm.math.switch(t < pm.Uniform("when", 0, 100), *pm.Exponential("rate", 1, shape=2))
    pm.Poisson("y", rate, observed=rng.poisson(np.where(t < 40, 3, 1)))


MODELS = [
    *(correlated_slopes, crossed_rich_groups, spectral_gp, softmax, one_factor),
    *(sparse_regression, banana, hidden_funnel, change_point),
]


def build(define):
    with pm.Model() as model:
        define(np.random.default_rng(0))
    return model
