"""Short, quiet fits, and reading results of either generation of ArviZ."""

import numpy as np
import xarray as xr

import ppl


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
