"""A default fit finds the posterior in the user's own units, and where the data bound it."""

import numpy as np
import pytest
from scipy import stats

import ppl
from tests.support.fits import quick_fit

CHAINS = 32
RNG = np.random.default_rng(0)
UNIT = RNG.uniform(size=60)
COUNTS = RNG.poisson(np.exp(1 + 1.5 * UNIT))
NOISE = RNG.normal(size=60)


def moments(grid, logp):
    """Return a mean and a deviation by quadrature, summing out any further axes of `logp`."""
    weights = np.exp(logp - logp.max()).reshape(len(grid), -1).sum(axis=1)
    mean = np.average(grid, weights=weights)
    return mean, np.average((grid - mean) ** 2, weights=weights) ** 0.5


def check(fit, name, mean, deviation, index=()):
    """Each chain must be there, and all together must agree within five standard errors."""
    z = (fit["posterior"][name].values[(..., *index)] - mean) / deviation
    assert np.abs(z.mean(axis=1)).max() < 0.7 and z.std(axis=1).min() > 0.3
    assert abs(z.mean()) < 5 / (z.size / 4) ** 0.5 and abs(z.std() - 1) < 0.12
    assert fit["sample_stats"]["diverging"].values.mean() < 0.002


@pytest.mark.parametrize("size", [400, 2e5, 1e9])
@pytest.mark.parametrize("prior_mean", [0.0, 0.5])
def test_a_log_link_on_a_large_predictor(size, prior_mean):
    x = size * (1 + UNIT)
    with ppl.Model() as model:
        predictor = ppl.Normal("a", 0, 5) + ppl.Normal("b", prior_mean, 1) * x
        ppl.Poisson("y", ppl.math.exp(predictor), observed=COUNTS)
    b, a = np.linspace(0, 3, 150) / size, np.linspace(-3, 2, 300)
    logs = a[:, None] + b[:, None, None] * x
    logp = (COUNTS * logs - np.exp(logs)).sum(axis=-1) - a**2 / 50
    check(quick_fit(model, chains=CHAINS), "b", *moments(b, logp))


def test_a_rate_whose_prior_saturates_its_link():
    t = 3e6 * UNIT
    y = 5 * np.exp(-1e-6 * t) + 0.1 * NOISE
    with ppl.Model() as model:
        ppl.Normal("y", 5 * ppl.math.exp(-ppl.HalfNormal("rate") * t), 0.1, observed=y)
    rate = np.linspace(0.9e-6, 1.1e-6, 400)
    logp = stats.norm.logpdf(y, 5 * np.exp(-rate[:, None] * t), 0.1).sum(axis=1)
    check(quick_fit(model, chains=CHAINS), "rate", *moments(rate, logp))


def test_huge_and_tiny_scales_together():
    means, deviations = np.array([1e-19, 1, 6e23, 0]), np.array([1e-20, 1, 1e22, 1e15])
    with ppl.Model() as model:
        ppl.Normal("x", means, deviations)
    fit = quick_fit(model, chains=CHAINS)
    for k in range(4):
        check(fit, "x", means[k], deviations[k], (k,))


def test_the_top_of_a_uniform_distribution():
    y = 1e6 * UNIT
    with ppl.Model() as model:
        ppl.Uniform("y", 0, ppl.Pareto("top", 2, 1), observed=y)
    fit = quick_fit(model, chains=CHAINS, idata_kwargs={"include_transformed": True})
    exact = stats.pareto(2 + len(y), scale=y.max())
    check(fit, "top", exact.mean(), exact.std())
    posterior = fit["posterior"]
    np.testing.assert_allclose(posterior["top_interval__"], np.log(posterior["top"] - 1))
    assert ppl.find_MAP(model=model)["top"] == pytest.approx(y.max(), rel=1e-4)


@pytest.mark.parametrize("form", ["sorted ends", "centre and width"])
def test_both_ends_of_a_uniform_distribution(form):
    y = 30 + 40 * UNIT
    with ppl.Model() as model:
        if form == "sorted ends":
            low, high = ppl.Flat("ends", shape=2, transform=ppl.distributions.transforms.ordered)
        else:
            half, centre = ppl.HalfFlat("half"), ppl.Flat("centre")
            low, high = centre - half, centre + half
        ppl.Uniform("y", low, high, observed=y)
        ppl.Deterministic("share", np.ptp(y) / (high - low))
    exact = stats.beta(len(y) - 2, 2)
    check(quick_fit(model, chains=CHAINS), "share", exact.mean(), exact.std())


@pytest.mark.parametrize("form", ["maxima", "censored excesses with a log scale"])
def test_extremes_whose_end_comes_and_goes_with_their_shape(form):
    """Without coordinates of their own, many of these trajectories end at a wall."""
    law = stats.genextreme(0.3) if form == "maxima" else stats.genpareto(-0.3)
    y, limit = law.ppf(UNIT[:20]), 1.5
    xi, sigma = np.linspace(-2, 1.5, 100)[:, None, None], np.geomspace(0.2, 6, 150)[:, None]
    with ppl.Model() as model:
        shape = ppl.Normal("xi", 0, 0.4)
        if form == "maxima":
            ppl.GenExtreme("y", 0, ppl.LogNormal("sigma"), shape, observed=y)
            terms = stats.genextreme.logpdf(y, -xi, 0, sigma)
        else:
            scale = ppl.Deterministic("sigma", ppl.math.exp(ppl.Normal("log_sigma")))
            excess = ppl.GenPareto.dist(0, scale, shape)
            ppl.Censored("y", excess, upper=limit, observed=np.minimum(y, limit))
            law = stats.genpareto(xi, 0, sigma)
            terms = np.where(y < limit, law.logpdf(y), law.logsf(limit))
    logp = terms.sum(-1) - 0.5 * ((xi / 0.4) ** 2 + np.log(sigma) ** 2)[..., 0]
    fit = quick_fit(model, chains=CHAINS)
    check(fit, "xi", *moments(xi.ravel(), logp))
    check(fit, "sigma", *moments(sigma.ravel(), logp.T))


def test_a_shift_in_a_potential():
    y = 0.3 - 0.2 * np.log(UNIT)
    with ppl.Model() as model:
        ppl.Potential("y", ppl.logp(ppl.Exponential.dist(5), y - ppl.Uniform("delay", 0, 2)))
    deviation = 1 / (5 * len(y))
    check(quick_fit(model, chains=CHAINS), "delay", y.min() - deviation, deviation)


def test_a_start_is_found_behind_walls_that_no_coordinates_remove():
    with ppl.Model() as model:
        x = ppl.Normal("x", shape=3)
        ppl.Potential("limit", ppl.math.switch((x > 40).all(), 0, -np.inf))
    assert quick_fit(model, 20)["posterior"]["x"].values.min() > 40
    with pytest.raises(ppl.SamplingError, match="'limit'"):
        quick_fit(model, initvals={"x": np.zeros(3)})
