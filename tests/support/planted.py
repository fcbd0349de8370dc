"""Models with a planted fault, and healthy ones that resemble them."""

import numpy as np

import ppl

SCHOOLS = list("ABCDEFGH")
EFFECTS = [28.0, 8, -3, 7, -1, 1, 18, 12]
ERRORS = [15.0, 10, 16, 11, 9, 11, 10, 18]


def schools(centred):
    with ppl.Model(coords={"school": SCHOOLS}) as model:
        mu, tau = ppl.Normal("mu", 0, 5), ppl.HalfCauchy("tau", 5)
        if centred:
            theta = ppl.Normal("theta", mu, tau, dims="school")
        else:
            z = ppl.Normal("z", dims="school")
            theta = ppl.Deterministic("theta", mu + tau * z, dims="school")
        ppl.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def funnel():
    with ppl.Model() as model:
        ppl.Normal("bystander")
        ppl.Normal("x", 0, ppl.math.exp(ppl.Normal("v", 0, 3) / 2), shape=9)
    return model


def regression(difference, prior=10.0):
    """The predictors `height` and `span` differ by noise of the given size."""
    rng = np.random.default_rng(0)
    height, age, noise, error = rng.normal(size=(4, 100))
    x = np.column_stack([height, age, height + difference * noise])
    with ppl.Model(coords={"predictor": ["height", "age", "span"]}) as model:
        if prior is None:
            beta = ppl.Flat("beta", dims="predictor")
        else:
            beta = ppl.Normal("beta", 0, prior, dims="predictor")
        mu = ppl.Deterministic("mu", ppl.Normal("intercept", 0, 10) + x @ beta)
        ppl.Normal("y", mu, ppl.HalfNormal("sigma", 2), observed=1 + 2 * height - age + error)
    return model


def product():
    y = np.random.default_rng(0).normal(3, 0.3, 100)
    with ppl.Model() as model:
        ppl.Normal("y", ppl.LogNormal("a") * ppl.LogNormal("b"), 0.3, observed=y)
    return model


def mixture(centres=(-2.0, 2.0), ordered=False, rows=200):
    rng, k = np.random.default_rng(0), len(centres)
    y = rng.normal(rng.choice(centres, rows, p=np.arange(2, k + 2) / (k * (k + 3) / 2)))
    with ppl.Model() as model:
        if ordered:
            order = ppl.distributions.transforms.ordered
            mu = ppl.Normal("mu", 0, 5, shape=k, transform=order, initval=np.arange(k) - 1.0)
        else:
            mu = ppl.Normal("mu", 0, 5, shape=k)
        weights = ppl.Dirichlet("w", np.full(k, 2.0))
        ppl.NormalMixture("y", weights, mu, ppl.HalfNormal("sigma", 2), observed=y)
    return model


def two_roots():
    with ppl.Model() as model:
        ppl.Normal("bystander")
        ppl.Normal("y", ppl.Normal("root", 0, 3) ** 2, 0.2, observed=[4.0, 4.1])
    return model


def improper(kind):
    y = np.random.default_rng(0).normal(1, 1, 30)
    with ppl.Model() as model:
        sigma = ppl.HalfNormal("sigma", 2)
        if kind == "sum":
            ppl.Normal("y", ppl.Flat("lost") + ppl.Flat("other"), sigma, observed=y)
        elif kind == "separation":
            ppl.Bernoulli("y", logit_p=ppl.Flat("lost") * (y - 1), observed=y > 1)
        else:
            ppl.Normal("y", ppl.Flat("mu"), sigma, observed=y)
            ppl.HalfFlat("lost") if kind == "scale" else ppl.Flat("lost")
    return model


def wall():
    with ppl.Model() as model:
        ppl.Normal("bystander")
        ppl.Potential("limit", ppl.math.switch(ppl.Normal("x") < 1, 0, -np.inf))
    return model


def unusual():
    """Healthy, but with all that could be mistaken for a fault."""
    y = np.random.default_rng(0).normal(5e9, 1e8, 30)
    with ppl.Model() as model:
        ppl.Normal("y", ppl.Flat("revenue", initval=5e9), 1e8, observed=y)
        narrow = ppl.Normal("narrow", 1, 1e-4)
        ppl.Deterministic("nearly_linear", ppl.math.exp(narrow))
        ppl.Dirichlet("shares", [3000.0, 2000.0, 5000.0])
        ppl.ZeroSumNormal("effects", shape=3)
        ppl.Beta("u_shaped", 0.3, 0.3, shape=2)
        ppl.StudentT("heavy", nu=3)
        ppl.GaussianRandomWalk("walk", sigma=0.02, init_dist=ppl.Normal.dist(), steps=7)
        ppl.Bernoulli("coin", 0.5, shape=2)
    return model
