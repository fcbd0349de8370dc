"""ArviZ's cross-validation on a ppl model, against the exact answer for a conjugate one."""

import arviz as az
import numpy as np
import pytest
import scipy.stats

import ppl
from ppl.results import container

pytestmark = [pytest.mark.results, pytest.mark.filterwarnings("ignore:Estimated shape parameter")]
needs_arviz_1 = pytest.mark.skipif(not container.uses_trees(), reason="needs ArviZ 1")

Y = np.append(np.random.default_rng(0).normal(size=19), 12.0)
REFITS = {"chains": 1, "draws": 4000, "tune": 300, "cores": 1, "random_seed": 2, "quiet": True}
POINTWISE = {"pointwise": True} if container.uses_trees() else {}


def posterior_given(y):
    """The normal-inverse-gamma's mean, count, shape and scale."""
    count = 1 + len(y)
    return y.sum() / count, count, 2 + len(y) / 2, 2 + (y @ y - y.sum() ** 2 / count) / 2


def predictive(y, seen):
    mean, count, shape, scale = posterior_given(seen)
    return scipy.stats.t.logpdf(y, 2 * shape, mean, np.sqrt(scale / shape * (1 + 1 / count)))


EXACT = np.array([predictive(Y[i], np.delete(Y, i)) for i in range(len(Y))])


@pytest.fixture(scope="module")
def model():
    with ppl.Model(coords={"time": np.arange(100, 120)}) as model:
        sd = ppl.math.sqrt(ppl.InverseGamma("variance", 2, 2))
        ppl.Normal("y", ppl.Normal("mean", 0, sd), sd, observed=Y, dims="time")
    return model


@pytest.fixture(scope="module")
def fit(model):
    return ppl.sample(model=model, **REFITS | {"chains": 2})


def test_every_statistic_is_passed_on():
    theirs = pytest.importorskip("arviz_stats") if container.uses_trees() else az.stats
    names = [name for name, x in vars(theirs).items() if callable(x) and name[0] != "_"]
    assert {"bayes_factor", "weight_predictions", "rhat"} < set(names) <= set(dir(ppl.stats))
    for name in names:
        ours = getattr(ppl.stats, name)
        assert getattr(theirs, name) in (ours, getattr(ours, "__wrapped__", None))


@needs_arviz_1
def test_moment_matching_gives_exact_leave_one_out(fit, model):
    plain = ppl.stats.loo(fit, model=model, pointwise=True)
    assert plain.pareto_k[-1] > 0.7 and plain.elpd_i[-1] > EXACT[-1] + 3
    matched = ppl.stats.loo_moment_match(fit, model=model, pointwise=True, k_threshold=0.3)
    np.testing.assert_allclose(matched.elpd_i, EXACT, atol=0.08)  # 0.017 is its sd over seeds.
    by_default = ppl.stats.loo_moment_match(fit, plain, model=model)
    assert ppl.stats.loo(fit, moment_match=True, model=model).elpd == by_default.elpd
    with pytest.raises(TypeError, match=r"ppl\.stats\.loo_moment_match"):
        az.loo_moment_match(fit, plain, model=model)
    assert "log_likelihood" not in fit


@pytest.mark.filterwarnings("ignore:reloo is an experimental")
def test_a_refit_leaves_its_observation_out(fit, model):
    """Far out the estimate is poor even then, so the refit's posterior is what is checked."""
    wrapper = ppl.stats.sampling_wrapper(fit, model=model, **REFITS)
    without, _ = wrapper.sel_observations(np.array([19]))
    _, _, shape, scale = posterior_given(Y[:19])
    variance = wrapper.sample(without).posterior["variance"].mean()
    assert variance == pytest.approx(scale / (shape - 1), rel=0.04)
    refitted = ppl.stats.reloo(fit, model=model, sample_kwargs=REFITS, **POINTWISE)
    assert refitted.pareto_k[-1] == 0


@pytest.mark.filterwarnings("ignore::ppl.exceptions.ImputationWarning")
def test_a_refit_counts_the_observations_that_are_not_missing():
    table = Y.reshape(5, 4).copy()
    table[0, 1] = np.nan
    with ppl.Model() as model:
        ppl.Normal("y", ppl.Normal("mean"), 1, observed=table)
    wrapper = ppl.stats.sampling_wrapper(ppl.sample(model=model, **REFITS), model=model)
    without, _ = wrapper.sel_observations(np.array([4]))
    assert np.flatnonzero(np.isnan(without.written["y"].observations.eval())).tolist() == [1, 5]


@needs_arviz_1
def test_folds_and_the_future(fit, model):
    folds = np.arange(20) % 2
    found = ppl.stats.loo_kfold(fit, model=model, folds=folds, pointwise=True, sample_kwargs=REFITS)
    np.testing.assert_allclose(found.elpd_i[::2], predictive(Y[::2], Y[1::2]), atol=0.03)
    options = {"min_observations": 18, "forecast_horizon": 1, "method": "exact", "pointwise": True}
    ahead = ppl.stats.lfo_cv(fit, model=model, sample_kwargs=REFITS, **options)
    assert ahead.elpd_i[0] == pytest.approx(predictive(Y[18], Y[:18]), abs=0.03)


@needs_arviz_1
def test_subsamples_and_laplace(fit, model):
    found = ppl.stats.loo_subsample(fit, 5, model=model, method="plpd", pointwise=True)
    mean = fit.posterior.mean()
    expected = scipy.stats.norm.logpdf(Y, mean["mean"].item(), np.sqrt(mean["variance"].item()))
    np.testing.assert_allclose(found.elpd_loo_approx, expected)

    laplace = ppl.fit(method="laplace", model=model, draws=4000, random_seed=1)
    corrected = ppl.stats.loo_approximate_posterior(laplace, model=model, pointwise=True)
    np.testing.assert_allclose(corrected.elpd_i[:19], EXACT[:19], atol=0.03)
    with pytest.raises(ValueError, match="ppl.stats.loo"):
        ppl.stats.loo_approximate_posterior(fit, model=model)
