import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.distributions import stacks
from ppl.prediction import chunks
from ppl_core import native
from ppl_core.native import system
from tests.support.fits import groups_of, posterior_of, quick_fit, regression

pytestmark = pytest.mark.results


@pytest.fixture(scope="module")
def fit():
    return quick_fit(regression())


def test_draw_is_joint_and_seeded():
    x = ppl.Normal.dist([0, 10], 1)
    twin = ppl.Normal.dist([0, 10], 1)
    a, b, c = ppl.draw([x, 2 * x, twin], 500, random_seed=1)
    assert a.shape == (500, 2) and np.array_equal(b, 2 * a) and not np.array_equal(a, c)
    assert np.array_equal(ppl.draw(x, random_seed=3), ppl.draw(x, random_seed=3))
    assert x.eval().shape == (2,)


def test_draws_never_mix_with_a_batch_axis_of_the_same_length():
    centre = ppl.Normal.dist(0, 100)
    inner = ppl.Normal.dist(centre + np.array([[0.0, 0.0]] * 3), 1e-6)
    rows = ppl.Mixture.dist([0.5, 0.5], inner, shape=(3, 3))
    centres, values = ppl.draw([centre, rows], 3, random_seed=1)
    np.testing.assert_allclose(values - centres[:, None, None], 0, atol=1e-4)


def test_prior_predictive():
    result = ppl.sample_prior_predictive(4000, regression(), random_seed=1)
    assert groups_of(result) == {"prior", "prior_predictive", "observed_data", "constant_data"}
    prior, y = result.prior, result.prior_predictive["y"]
    assert y.dims == ("chain", "draw", "row") and set(prior.data_vars) == {"a", "b", "sigma", "mu"}
    assert stats.kstest(prior["b"].values[0] / 5, "norm").pvalue > 1e-4
    assert stats.kstest(((y - prior["mu"]) / prior["sigma"]).values.ravel(), "norm").pvalue > 1e-4
    some = ppl.sample_prior_predictive(draws=7, model=regression(), var_names=["b"])
    assert list(some.prior.data_vars) == ["b"] and some.prior["b"].shape == (1, 7)


def test_what_forward_draws_cannot_do_is_named():
    with ppl.Model():
        ppl.Potential("pull", ppl.Normal("y", 0, ppl.Normal("scale")))
        with (
            pytest.warns(UserWarning, match="pull"),
            pytest.raises(ValueError, match="'y'.*invalid"),
        ):
            ppl.sample_prior_predictive()
    with ppl.Model(), pytest.raises(NotImplementedError, match="'flat'"):
        ppl.Flat("flat")
        ppl.sample_prior_predictive()


def test_each_prediction_uses_its_own_posterior_draw(fit):
    y = ppl.sample_posterior_predictive(fit, regression(), random_seed=1).posterior_predictive["y"]
    scores = (y - fit.posterior["mu"]) / fit.posterior["sigma"]
    assert scores.shape == (4, 200, 30)
    assert stats.kstest(scores.values.ravel(), "norm").pvalue > 1e-4


def test_predictions_for_new_rows(fit):
    with regression(), warnings.catch_warnings():
        warnings.simplefilter("error")
        ppl.set_data({"x": [10.0, 20.0], "group": [0, 1]}, coords={"row": ["p", "q"]})
        result = ppl.sample_posterior_predictive(
            fit.copy(), var_names=["mu", "y"], predictions=True, extend_inferencedata=True
        )
    assert {"posterior", "predictions", "predictions_constant_data"} <= groups_of(result)
    expected = fit.posterior["a"].sel(site="south") + 20 * fit.posterior["b"]
    np.testing.assert_allclose(result.predictions["mu"].sel(row="q"), expected)
    assert result.predictions["y"].shape == (4, 200, 2)
    assert result.constant_data["x"].shape == (30,)


@pytest.mark.parametrize("dims", [None, "row"])
def test_an_outcome_follows_its_predictor_but_a_refit_is_refused(dims):
    with ppl.Model(coords={"row": range(6)}):
        x = ppl.Data("x", np.arange(6.0))
        ppl.Normal("y", ppl.Normal("b") * x, 0.1, observed=2 * np.arange(6.0), dims=dims)
        fit = quick_fit()
        ppl.set_data({"x": [10.0, 20.0]})
        y = ppl.sample_posterior_predictive(fit).posterior_predictive["y"]
        assert y.shape == (4, 200, 2)
        np.testing.assert_allclose(y.mean(["chain", "draw"]), [20, 40], atol=0.5)
        for refit in (quick_fit, lambda: ppl.compute_log_likelihood(fit)):
            with pytest.raises(ValueError, match=r"'y'.*\(2,\).*\(6,\)"):
                refit()


def test_sample_vars_draws_known_groups_anew_too(fit):
    with regression() as model:
        model.set_dim("site", 3, ["north", "south", "east"])
        result = ppl.sample_posterior_predictive(fit, sample_vars=["a"], var_names=["a", "b"])
    assert result.posterior_predictive["a"].std(["chain", "draw"]).min() > 3
    assert np.array_equal(result.posterior_predictive["b"], fit.posterior["b"])


def test_a_frozen_deterministic_keeps_its_fitted_value():
    with ppl.Model():
        x = ppl.Data("x", [100.0, 200.0])
        centre = ppl.Deterministic("centre", x.mean())
        ppl.Deterministic("shifted", x - centre)
        posterior = posterior_of(centre=[1.0])
        for frozen, expected in ((None, [-50, 50]), (["centre"], [99, 199])):
            result = ppl.sample_posterior_predictive(
                posterior, var_names=["shifted"], freeze_vars=frozen, return_inferencedata=False
            )
            assert result["shifted"][0, 0].tolist() == expected


def test_a_deterministic_kept_without_its_parents_is_used():
    fit = quick_fit(regression(), var_names=["mu", "sigma"])
    y = ppl.sample_posterior_predictive(fit, regression()).posterior_predictive["y"]
    assert abs(y - fit.posterior["mu"]).max() < 1
    with regression(), pytest.warns(UserWarning, match=r"\['a', 'b'\] are drawn from their priors"):
        ppl.set_data({"x": np.ones(30)})
        ppl.sample_posterior_predictive(fit)


def test_draws_may_be_thinned_stacked_transposed_or_points(fit):
    posterior = fit.posterior.to_dataset() if hasattr(fit, "children") else fit.posterior

    def mu(source, **keywords):
        result = ppl.sample_posterior_predictive(source, regression(), var_names="mu", **keywords)
        return result.posterior_predictive["mu"]

    thinned = mu(fit.sel(draw=slice(None, None, 50)))
    assert thinned["draw"].values.tolist() == [0, 50, 100, 150]
    np.testing.assert_allclose(thinned, posterior["mu"][:, ::50])
    np.testing.assert_allclose(mu(posterior.transpose()), posterior["mu"])
    stacked = mu(posterior.stack(sample=["chain", "draw"]), sample_dims=["sample"])
    np.testing.assert_allclose(stacked.unstack().transpose(..., "row"), posterior["mu"])
    assert mu([{"a": [1.0, 3.0], "b": 0.0}]).values[0, 0, :2].tolist() == [1, 3]
    with pytest.raises(ValueError, match="no 'posterior' group"):
        mu(ppl.sample_prior_predictive(2, regression()))


def test_pointwise_densities_and_deterministics(fit):
    posterior = fit.posterior
    with regression():
        rows = ppl.compute_log_likelihood(fit, extend_inferencedata=False)["y"]
        prior = ppl.compute_log_prior(fit, extend_inferencedata=False)["sigma"]
        lean = quick_fit(var_names=["a", "b"])
        merged = ppl.compute_deterministics(lean.posterior, merge_dataset=True)
        ppl.compute_deterministics(lean, extend_dataset=True)
        with pytest.raises(ValueError, match="lack 'sigma'"):
            ppl.compute_log_likelihood(lean)
    noise = stats.norm(posterior["mu"], posterior["sigma"].values[..., None])
    np.testing.assert_allclose(rows, noise.logpdf(fit.observed_data["y"]))
    np.testing.assert_allclose(prior, stats.halfnorm.logpdf(posterior["sigma"]))
    assert set(merged.data_vars) == set(lean.posterior.data_vars) == {"a", "b", "mu"}
    np.testing.assert_allclose(merged["mu"], posterior["mu"])


def test_large_work_is_chunked_and_the_same_on_any_cores(monkeypatch):
    model = regression(10_000)
    posterior = posterior_of(a=np.zeros((500, 2)), b=np.zeros(500), sigma=np.ones(500))

    def predict(cores):
        monkeypatch.setattr(system, "available_cores", lambda: cores)
        result = ppl.sample_posterior_predictive(posterior, model, random_seed=1, progressbar=False)
        return result.posterior_predictive["y"].values

    first = predict(1)
    tracemalloc.start()
    second = predict(2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(first, second) and len(np.unique(first[0, :, 0])) == 500
    assert peak < 1.4 * first.nbytes

    monkeypatch.setattr(system, "available_memory", lambda: 10**7)
    with pytest.raises(MemoryError, match="'y'.*thin"):
        predict(1)


def test_a_compiled_log_likelihood_equals_numpys(monkeypatch):
    rng = np.random.default_rng(0)
    x, group, rows = rng.normal(size=(37, 3)), rng.integers(4, size=37), rng.poisson(2, 37)
    with ppl.Model() as model:
        eta = x @ ppl.Normal("b", shape=3) + ppl.Normal("a", shape=4)[group]
        scale = ppl.Normal("scale")
        ppl.NegativeBinomial("counts", mu=ppl.math.exp(eta), alpha=2, observed=rows)
        ppl.NormalMixture("mixed", w=[0.3, 0.7], mu=[0, 1], sigma=scale, observed=x)
        ppl.Categorical("kind", logit_p=eta[:, None] * np.arange(4), observed=group)
    draws = {name: rng.normal(size=(53, *x.shape)) for name, x in model.initial_point().items()}

    def compute():
        options = {"model": model, "extend_inferencedata": False}
        return ppl.compute_log_likelihood(posterior_of(**draws), **options)

    expected = compute()
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 1200)
    monkeypatch.setattr(stacks, "TO_COMPILE", -np.inf)
    before = native.statistics()
    compiled = compute()
    assert native.statistics() != before and np.isneginf(expected["mixed"]).any()
    for name in expected:
        np.testing.assert_allclose(compiled[name], expected[name], rtol=1e-10, atol=1e-12)
