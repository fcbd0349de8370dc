"""A regression, and data sets for it."""

import numpy as np

import ppl

SHORT = {"draws": 500, "chains": 2, "random_seed": 1, "quiet": True}


def dataset(seed, rows=50):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return {"x": x, "y": seed + 2 * x + rng.normal(size=rows)}


def regression(prior_sigma=10):
    first = dataset(0)
    with ppl.Model(coords={"row": range(50), "term": ["level", "slope"]}) as model:
        x, y = (ppl.Data(name, first[name], dims="row") for name in "xy")
        b = ppl.Normal("b", 0, prior_sigma, dims="term")
        ppl.Normal("seen", b[0] + b[1] * x, 1, observed=y, dims="row")
    return model


def exact(data):
    """Return the posterior's means and standard deviations."""
    design = np.column_stack([np.ones_like(data["x"]), data["x"]])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 100)
    return covariance @ design.T @ data["y"], np.sqrt(np.diag(covariance))


def draws_of(fits, key, name="b"):
    return fits[key].posterior[name].values
