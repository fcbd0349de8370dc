"""Fits that must give the same bits wherever they run. Child processes import them too."""

import functools
import hashlib
import warnings

import numpy as np

import ppl as pm
from ppl.results.container import group_of

_RANDOM = functools.partial(np.random.default_rng, 0)


def hierarchical():
    group = np.arange(300) % 12
    y = _RANDOM().normal(np.sin(group))
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("mu"), pm.HalfNormal("tau"), shape=12)
        pm.StudentT("y", nu=5, mu=level[group], sigma=pm.HalfNormal("sigma"), observed=y)
    return model, {"draws": 100}


def low_rank():
    """400 parameters, with three directions that the data pin down."""
    directions = _RANDOM().normal(size=(3, 400))
    with pm.Model() as model:
        pm.Normal("y", directions @ pm.Normal("x", shape=400), 1, observed=[1.0, -2, 3])
    return model, {"draws": 30, "tune": 150, "metric": "low_rank", "max_treedepth": 6}


def cholesky():
    """A 500 x 500 factor at every gradient, and another in the data stage."""
    t = np.linspace(0, 50, 500)
    distance = np.abs(t[:, None] - t)
    y = np.sin(t) + _RANDOM().normal(size=500) / 4
    with pm.Model() as model:
        mean, length = pm.Normal("mean"), pm.LogNormal("length")
        covariance = pm.math.exp(-distance / length) + 0.1 * np.eye(500)
        pm.MvNormal("y", mean * np.ones(500), covariance, observed=y)
        pm.MvNormal("z", mean * t, np.exp(-distance) + np.eye(500), observed=y)
    return model, {"draws": 5, "tune": 8, "max_treedepth": 2}


def discrete():
    """Labels that are marginalized, and a count with steps of its own."""
    with pm.Model() as model:
        jump, on = pm.Geometric("jump", 0.4), pm.Bernoulli("on", pm.Beta("share", 2, 2), shape=20)
        pm.Normal("y", jump * on, observed=_RANDOM().normal(np.arange(20) % 2 * 2))
    return model, {"draws": 100, "step": pm.Metropolis([jump])}


FITS = {build.__name__: build for build in (hierarchical, low_rank, cholesky, discrete)}


def fit(name, **options):
    model, settings = FITS[name]()
    settings |= {"chains": 2, "random_seed": 11, "progressbar": False}
    return pm.sample(model=model, compute_convergence_checks=False, **settings | options)


def bits(result):
    """Hash every draw and statistic of a fit whose chains really moved."""
    digest = hashlib.sha256()
    posterior, stats = group_of(result, "posterior"), group_of(result, "sample_stats")
    assert len(np.unique(stats["lp"])) > stats["lp"].size / 3
    for array in (*posterior.values(), *stats.values()):
        digest.update(array.values.tobytes())
    return digest.hexdigest()


def all_bits(**options):
    return {name: bits(fit(name, **options)) for name in FITS}


def loaded_bits(folder):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return {name: bits(pm.load(folder / name)) for name in FITS}


def blas_threads(count):
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(count))
