"""Angles and LKJ matrices are sampled in coordinates of their own, and keep PyMC's value names."""

import numpy as np
import pytest
from scipy import special, stats

import ppl as pm
from tests.support.fits import quick_fit


@pytest.mark.parametrize("kappa", [0.0, 0.5, 5.0, 1e4])
def test_angles_need_few_steps_however_concentrated(kappa):
    with pm.Model():
        pm.VonMises("angle", 3.1, pm.Data("kappa", kappa))
        fit = quick_fit(draws=2000)
    assert fit["sample_stats"]["n_steps"].mean() < 30
    assert fit["sample_stats"]["diverging"].sum() == 0
    angle = fit["posterior"]["angle"].values
    assert (abs(angle) <= np.pi).all()
    spread = 1 - special.i1e(kappa) / special.i0e(kappa)
    assert (1 - np.cos(angle - 3.1)).mean() == pytest.approx(spread, rel=0.1)


def test_a_covariance_prior_with_bounded_scales():
    with pm.Model():
        pm.LKJCholeskyCov("c", n=4, eta=1.5, sd_dist=pm.Uniform.dist(100, 400))
        fit = quick_fit(draws=1000, idata_kwargs={"include_transformed": True})
    assert fit["sample_stats"]["n_steps"].mean() < 30
    assert fit["sample_stats"]["diverging"].sum() == 0
    draws = {name: np.concatenate(x.values) for name, x in fit["posterior"].data_vars.items()}
    np.testing.assert_allclose(draws["c_stds"].mean(0), 250, atol=8)
    correlations = draws["c_corr"][(slice(None), *np.tril_indices(4, -1))]
    np.testing.assert_allclose(correlations.std(0), 2 * stats.beta(2.5, 2.5).std(), rtol=0.06)
    np.testing.assert_allclose(np.exp(draws["c_cholesky-cov-packed__"][:, 2]), draws["c"][:, 2])


def test_a_point_in_value_names_evaluates_and_starts_a_chain():
    with pm.Model() as model:
        pm.VonMises("angle", 1, 2)
        pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    point = {"angle_circular__": 0.5, "c_cholesky-cov-packed__": np.array([0.1, 0.3, -0.2])}
    assert list(model.initial_point()) == list(point)
    assert model.point_logps(point, round_vals=9)["angle"] == pytest.approx(
        stats.vonmises(2, 1).logpdf(0.5)
    )
    still = pm.HMC(step_scale=1e-9, path_length=1e-9, adapt_step_size=False)
    fit = quick_fit(model, 1, tune=0, initvals=point, init="adapt_diag", step=still)["posterior"]
    np.testing.assert_allclose(fit["angle"], 0.5, atol=1e-6)
    np.testing.assert_allclose(fit["c"][0, 0], [np.exp(0.1), 0.3, np.exp(-0.2)], atol=1e-6)


def test_chains_cross_the_holes_between_a_mixtures_components():
    with pm.Model():
        parts = [pm.Uniform.dist(50, 52), pm.Uniform.dist(-1, 0), pm.Uniform.dist(10, 11)]
        pm.Mixture("x", [0.5, 0.2, 0.3], parts)
        halves = pm.TruncatedNormal.dist(0, 5, lower=[-np.inf, 3], upper=[-3, np.inf])
        pm.Mixture(
            "pair", [0.5, 0.5], halves, shape=2, transform=pm.distributions.transforms.ordered
        )
        posterior = quick_fit(draws=2000)["posterior"]
    for chain in posterior["x"].values:
        shares = np.histogram(chain, [-1, 0, 10, 11, 50, 52])[0] / chain.size
        np.testing.assert_allclose(shares, [0.2, 0, 0.3, 0, 0.5], atol=0.07)
    pair = posterior["pair"].values
    assert (abs(pair) >= 3).all()
    np.testing.assert_allclose((pair > 0).mean(axis=(0, 1)), [0.25, 0.75], atol=0.04)


def test_a_value_of_another_length_raises():
    for dist in (pm.Dirichlet.dist(np.ones(3)), pm.ZeroSumNormal.dist(shape=3)):
        with pytest.raises(ValueError, match=r"shape \(3,\), not \(2,\)"):
            pm.logp(dist, [0.5, 0.5])
