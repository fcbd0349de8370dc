"""Short, quiet fits, and reading results of either generation of ArviZ."""

import warnings

import numpy as np
import xarray as xr

import ppl
from ppl.results import container
from ppl.results.layout import layout_of

MANY = 4000


def quick_fit(model=None, draws=200, **options):
    defaults = {"random_seed": 1, "progressbar": False, "compute_convergence_checks": False}
    return ppl.sample(draws, model=model, **defaults | options)


def groups_of(result):
    return set(result.children if hasattr(result, "children") else result.groups())


def posterior_of(**arrays):
    """Return a dataset of one chain, from arrays whose first axis counts draws."""
    variables = {}
    for name, values in arrays.items():
        array = np.asarray(values)[None]
        own = [f"{name}_dim_{axis}" for axis in range(array.ndim - 2)]
        variables[name] = ("chain", "draw", *own), array
    return xr.Dataset(variables)


def fit_with(model, count=1, **values):
    """Return a whole result for the model as it is now, in which each draw has these values."""
    layout = layout_of(model)
    labeller = layout.labeller()
    arrays = {k: np.broadcast_to(x, (1, count, *np.shape(x))) for k, x in values.items()}
    return container.pack(
        {
            "posterior": labeller.dataset(arrays, {"chain": None, "draw": None}),
            "constant_data": labeller.dataset(layout.constant_data),
            "observed_data": labeller.dataset(layout.observed_data),
        }
    )


def predict(fit, model, name="y", **options):
    """Return the predictive draws of one variable along a first axis. A warning is an error."""
    options = {"var_names": [name], "random_seed": 1, "return_inferencedata": False} | options
    with warnings.catch_warnings(action="error"):
        values = ppl.sample_posterior_predictive(fit, model, **options)[name]
    return values.reshape(-1, *values.shape[2:])


def assert_moments(draws, mean, deviation):
    """Allow five standard errors of `MANY` normal draws."""
    deviation = np.asarray(deviation)
    assert (abs(draws.mean(0) - mean) <= 0.08 * deviation + 1e-6).all(), draws.mean(0)
    np.testing.assert_allclose(draws.std(0), deviation, rtol=0.06, atol=1e-6)


def relabel(model, **coords):
    ppl.set_data({}, model, coords=coords)
    return model


def regression(rows=30):
    """Return a model with labelled groups and swappable data; y = [1, 3][group] + 2 x + noise."""
    rng = np.random.default_rng(0)
    group, x = np.arange(rows) % 2, rng.normal(size=rows)
    y = np.array([1.0, 3.0])[group] + 2 * x + 0.1 * rng.normal(size=rows)
    with ppl.Model(coords={"site": ["north", "south"], "row": range(rows)}) as model:
        x = ppl.Data("x", x, dims="row")
        group = ppl.Data("group", group, dims="row")
        a = ppl.Normal("a", 0, 5, dims="site")
        b = ppl.Normal("b", 0, 5)
        sigma = ppl.HalfNormal("sigma", 1)
        mu = ppl.Deterministic("mu", a[group] + b * x, dims="row")
        ppl.Normal("y", mu, sigma, observed=y, dims="row")
    return model
