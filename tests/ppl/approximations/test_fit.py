"""Laplace and Pathfinder against exact posteriors."""

from functools import partial

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

import ppl
from ppl.approximations import objective
from ppl.approximations.proposals import smoothed_weights
from samplers import progress
from tests.support import planted
from tests.support.fits import regression

pytestmark = [pytest.mark.results, pytest.mark.filterwarnings("error::ppl.ConvergenceWarning")]
both = pytest.mark.parametrize("method", ["laplace", "pathfinder"])
SCALES = np.array([1e-2, 1.0, 30.0])
MEAN = np.array([1.0, -2.0, 100.0])
CORRELATION = np.array([[1, 0.9, 0.3], [0.9, 1, 0], [0.3, 0, 1]])


@pytest.fixture(scope="module")
def normal():
    with ppl.Model() as model:
        ppl.MvNormal("x", MEAN, cov=CORRELATION * np.outer(SCALES, SCALES), initval=np.zeros(3))
    return model


@both
def test_a_correlated_normal_with_unlike_scales(normal, method):
    fit = ppl.fit(method, draws=8000, random_seed=1, model=normal)
    z = (fit["posterior"]["x"].values[0] - MEAN) / SCALES
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(z.T), CORRELATION, atol=0.08)
    assert fit["posterior"].attrs["pareto_k"] < 0.5
    # Both densities are normalised, so their ratio has mean 1.
    ratios = fit["sample_stats"]["logq"] - fit["sample_stats"]["lp"]
    assert float(np.exp(ratios).mean()) == pytest.approx(
        1, abs=1e-6 if method == "laplace" else 0.05
    )


def test_laplace_has_the_jacobian_and_pathfinder_corrects_the_skew():
    with ppl.Model():
        ppl.Gamma("g", 10, 2)
        fits = [ppl.fit(m, draws=40_000, random_seed=1) for m in ("laplace", "pathfinder")]
    laplace, pathfinder = (np.log(fit["posterior"]["g"].values) for fit in fits)
    assert [laplace.mean(), laplace.std()] == pytest.approx([np.log(5), 0.1**0.5], abs=0.007)
    assert pathfinder.mean() == pytest.approx(special.digamma(10) - np.log(2), abs=0.01)


@both
def test_results_are_labelled_seeded_and_good_for_prediction(method):
    with regression():
        fit = ppl.fit(
            method=method, draws=300, random_seed=1, idata_kwargs={"log_likelihood": True}
        )
        again = ppl.fit(method=method, draws=300, random_seed=1, var_names=["b"])
        new = ppl.sample_posterior_predictive(fit, random_seed=1, progressbar=False)
    assert list(again["posterior"].data_vars) == ["b"]
    np.testing.assert_array_equal(fit["posterior"]["b"], again["posterior"]["b"])
    assert az.summary(fit, kind="stats", round_to="none")["mean"]["a[south]"] == pytest.approx(
        3, abs=0.1
    )
    assert fit["log_likelihood"]["y"].shape == (1, 300, 30)
    predicted = new["posterior_predictive"]["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(predicted, fit["observed_data"]["y"], atol=0.35)


@both
def test_a_funnel_warns(method):
    with pytest.warns(ppl.ConvergenceWarning, match="Pareto k"):
        fit = ppl.fit(method, draws=4000, random_seed=1, model=planted.funnel())
    assert fit["posterior"].attrs["pareto_k"] > 0.7


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_pareto_k_is_that_of_the_weights_in_either_arviz(k):
    logs = np.log(stats.genpareto(k).ppf(np.linspace(0, 1, 4002)[1:-1]))
    weights, found = smoothed_weights(logs)
    # The estimate has a prior of 10 observations at 0.5, beside the tail's 190.
    assert found == pytest.approx((190 * k + 10 * 0.5) / 200, abs=0.06)
    assert (np.diff(weights) >= 0).all() and weights.sum() == pytest.approx(1)


@both
def test_no_draw_is_outside_the_support(method):
    fit = ppl.fit(method, random_seed=1, model=planted.wall())
    assert fit["posterior"]["x"].shape == (1, 1000) and fit["posterior"]["x"].max() < 1


def test_pathfinder_pools_modes():
    fit = ppl.fit("pathfinder", num_paths=20, random_seed=1, model=planted.two_roots())
    assert 0.1 < (fit["posterior"]["root"] > 0).mean() < 0.9


@pytest.mark.parametrize(("kind", "names"), [("sum", "'lost', 'other'"), ("unused", "'lost'")])
def test_laplace_names_what_is_flat(kind, names):
    with pytest.raises(ppl.SamplingError, match=rf"along \[{names}\]"):
        ppl.fit("laplace", random_seed=1, model=planted.improper(kind))


def test_each_method_shows_progress_unless_told_not_to(normal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_COUNTS", 0)
    calls = {"find_MAP": ppl.find_MAP, "ADVI": partial(ppl.fit, "fullrank_advi")}
    calls |= {name: partial(ppl.fit, name) for name in ("Laplace", "Pathfinder")}
    for title, call in calls.items():
        call(model=normal, random_seed=1)
        assert f"\n{title}: " in capsys.readouterr().err
        call(model=normal, random_seed=1, progressbar=False)
        assert not capsys.readouterr().err


def test_mistakes(normal, monkeypatch):
    with pytest.raises(ValueError, match="pathfinder.*not 'laplas'"):
        ppl.fit("laplas")
    for name in ("draws", "num_paths", "maxiter", "jitter"):
        with pytest.raises(ValueError, match=name):
            ppl.fit("laplace", model=normal, **{name: -1})
    with pytest.raises(MemoryError):
        ppl.fit("laplace", model=normal, draws=10**13)
    with pytest.raises(ppl.SamplingError, match="'limit'"):
        ppl.fit("laplace", initvals={"x": 5}, model=planted.wall())
    monkeypatch.setattr(objective, "MAX_HESSIAN_SIZE", 2)
    with pytest.raises(ValueError, match="pathfinder"):
        ppl.fit("laplace", model=normal)
    with ppl.Model(), pytest.raises(NotImplementedError, match=r"discrete variables \['z'\]"):
        ppl.Normal("y", ppl.Bernoulli("z", 0.5) + ppl.Normal("x"), observed=1)
        ppl.fit("laplace")
