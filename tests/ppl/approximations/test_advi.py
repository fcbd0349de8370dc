"""ADVI against optima that have a closed form, and PyMC's ways of calling it."""

import numpy as np
import pytest
from scipy import special

import ppl
from ppl.approximations import advi, callbacks
from ppl.approximations.advi import ADVI, FullRankADVI
from ppl.compat.optimizers import adam
from samplers.variational import Ascent
from tests.support import planted

pytestmark = [
    pytest.mark.results,
    pytest.mark.filterwarnings("error::ppl.ConvergenceWarning", "ignore:Pareto k"),
]
both = pytest.mark.parametrize("method", ["advi", "fullrank_advi"])
YEARS = np.arange(1990.0, 2020)
X = np.column_stack([np.ones(30), YEARS, 1e-6 * np.cos(YEARS)])
Y = X @ [-5e3, 3, 2e6] + np.random.default_rng(0).normal(size=30)
PRIOR = np.array([1e4, 10, 1e7])
PRECISION = X.T @ X + np.diag(PRIOR**-2.0)
COVARIANCE = np.linalg.inv(PRECISION)
MEAN, DEVIATIONS = COVARIANCE @ X.T @ Y, np.sqrt(np.diag(COVARIANCE))
EVIDENCE = -0.5 * (
    ((Y - X @ MEAN) ** 2).sum()
    + ((MEAN / PRIOR) ** 2).sum()
    + np.linalg.slogdet(PRECISION * np.outer(PRIOR, PRIOR))[1]
    + 30 * np.log(2 * np.pi)
)


@pytest.fixture(scope="module")
def trend():
    """Its deviations span seven decades, and two coefficients have a correlation of -0.99999."""
    with ppl.Model(coords={"term": ["level", "slope", "wave"]}) as model:
        b = ppl.Normal("b", 0, PRIOR, dims="term")
        ppl.Normal("y", ppl.Data("X", X) @ b, observed=Y)
    return model


@pytest.fixture(scope="module")
def skewed():
    with ppl.Model() as model:
        ppl.Gamma("g", 3, 2)
    return model


def test_full_rank_is_exact_for_a_normal(trend):
    approx = ppl.fit(method="fullrank_advi", model=trend, random_seed=1)
    np.testing.assert_allclose((approx.mean - MEAN) / DEVIATIONS, 0, atol=1e-4)
    np.testing.assert_allclose(
        (approx.cov - COVARIANCE) / np.outer(*[DEVIATIONS] * 2), 0, atol=1e-4
    )
    assert [approx.elbo, -approx.hist[-1]] == pytest.approx([EVIDENCE] * 2, abs=1e-4)
    assert approx.converged and approx.pareto_k == 0


def test_a_mean_field_has_the_diagonal_of_the_precision(trend):
    with pytest.warns(ppl.ConvergenceWarning, match="Pareto k.*mean-field.*fullrank_advi"):
        approx = ppl.fit(model=trend, random_seed=1)
    np.testing.assert_allclose((approx.mean - MEAN) / DEVIATIONS, 0, atol=1e-3)
    np.testing.assert_allclose(approx.std**-2, np.diag(PRECISION), rtol=1e-3)
    gap = 0.5 * (np.log(np.diag(PRECISION)).sum() - np.linalg.slogdet(PRECISION)[1])
    assert approx.elbo == pytest.approx(EVIDENCE - gap, abs=0.13)  # 4 standard errors


@both
def test_the_optimum_for_a_skewed_density_is_not_its_mode(skewed, method):
    approx = ppl.fit(method, model=skewed, random_seed=1)
    assert [*approx.mean, *approx.std] == pytest.approx([np.log(1.5) - 1 / 6, 3**-0.5], abs=0.01)
    bound = 2.5 * np.log(3) - 3 + 0.5 * np.log(2 * np.pi) - special.gammaln(3)
    assert approx.elbo == pytest.approx(bound, abs=0.03)
    assert float(approx.mean_data["g_log__"]) == approx.mean.eval()[0]


def test_a_centred_hierarchy_does_not_collapse_into_its_neck():
    with ppl.Model():
        ppl.Normal("x", 0, ppl.math.exp(ppl.Normal("v", 0, 3) / 2), shape=200)
        approx = ppl.fit(random_seed=1)
    assert approx.std[0] == pytest.approx((1 / 9 + 100) ** -0.5, rel=0.05)
    np.testing.assert_allclose(approx.std[1:], np.exp(approx.mean[0] / 2), rtol=0.02)
    assert abs(approx.mean[0]) < 1  # a third of its deviation. The mode is at -900.


def test_several_starts_find_the_higher_mode_and_a_given_one_is_kept():
    with ppl.Model():
        ppl.NormalMixture("x", [0.1, 0.9], [0, 1], 0.05, initval=0.3)
        assert ppl.fit(random_seed=1, num_paths=20).mean == pytest.approx(1, abs=0.01)
        assert ppl.fit(random_seed=1, start={"x": 0.1}).mean == pytest.approx(0, abs=0.01)


def test_results_are_labelled_seeded_and_keep_the_data_of_the_fit(trend):
    with trend.copy():
        approx, again = (ppl.fit("fullrank_advi", random_seed=1, draws=20) for _ in range(2))
        ppl.set_data({"X": X[:2]})
        fit = approx.sample(4000, random_seed=2)
        new = ppl.sample_posterior_predictive(fit, random_seed=1, progressbar=False)
    np.testing.assert_array_equal(approx.hist, again.hist)
    np.testing.assert_array_equal(approx.posterior["b"], again["posterior"]["b"])
    assert approx.posterior["b"].shape == (1, 20, 3) and fit["constant_data"]["X"].shape == X.shape
    slope = fit["posterior"]["b"].sel(term="slope").values
    assert [slope.mean(), slope.std()] == pytest.approx([MEAN[1], DEVIATIONS[1]], abs=0.0014)
    np.testing.assert_allclose(
        fit["sample_stats"]["lp"] - fit["sample_stats"]["logq"], EVIDENCE, 1e-4
    )
    assert fit["posterior"].attrs["elbo"] == approx.elbo
    predicted = new["posterior_predictive"]["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(predicted, X[:2] @ MEAN, atol=0.07)


def test_pymcs_idioms(skewed):
    with skewed:
        inference = ADVI(random_seed=1, start={"g": 5}, start_sigma={"g_log__": 2}, tolerance=0)
        first = inference.fit(0)
        assert [*first.mean, *first.std] == pytest.approx([np.log(5), 2])
        tracker = callbacks.Tracker(
            mean=first.mean.eval, step=lambda approx, losses, i: len(losses)
        )
        with pytest.warns(UserWarning, match="obj_optimizer"):
            approx = ppl.fit(
                300, inference, callbacks=[tracker], obj_optimizer=adam(learning_rate=1)
            )
        inference.refine(50)
        assert tracker["step"] == list(range(1, 351)) and len(np.unique(tracker["mean"])) == 350
        assert len(inference.hist) == len(approx.hist) == 350
        unwatched = ppl.fit(300, random_seed=1, start={"g": 5}, start_sigma={"g": 2}, tolerance=0)
        np.testing.assert_array_equal(unwatched.hist, approx.hist[:300])
        stop = callbacks.CheckParametersConvergence(every=30, tolerance=10, diff="absolute")
        assert len(FullRankADVI(random_seed=1).fit(callbacks=[stop]).hist) == 60


def test_a_few_more_steps_do_not_spoil_the_average(skewed):
    inference = ADVI(skewed, 1)
    before = inference.fit().mean
    inference.refine(3)
    assert inference.approx.mean == before and inference.approx.converged


def test_it_says_when_it_stopped_short(skewed, monkeypatch):
    with pytest.warns(ppl.ConvergenceWarning, match="did not converge in 300 steps.*below"):
        assert not ppl.fit(300, model=skewed, random_seed=1, tolerance=1e-7).converged
    climb = Ascent.climb

    def interrupted(ascent, *args):
        climb(ascent, *args)
        if ascent.steps >= 1500:
            raise KeyboardInterrupt

    monkeypatch.setattr(Ascent, "climb", interrupted)
    with pytest.warns(ppl.ConvergenceWarning, match="interrupted after 1,500 steps"):
        approx = ppl.fit(model=skewed, random_seed=1, tolerance=1e-7)
    assert approx.std[0] == pytest.approx(3**-0.5, abs=0.05)


@both
def test_no_draw_is_outside_the_support(method):
    approx = ppl.fit(method, random_seed=1, model=planted.wall())
    assert approx.posterior["x"].shape == (1, 1000) and approx.posterior["x"].max() < 1
    assert np.isinf(approx.hist).any() and np.isfinite(approx.elbo)


def test_what_has_no_optimum_is_refused():
    with pytest.raises(ppl.SamplingError, match=r"without end along \['lost'\]"):
        ppl.fit(random_seed=1, model=planted.improper("unused"))
    with ppl.Model(), pytest.raises(ppl.SamplingError, match="against an edge"):
        x = ppl.Flat("x", initval=1)
        ppl.Potential("edge", ppl.math.switch(x**3 > 0, -x, -np.inf))
        ppl.fit(random_seed=1)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        ({"n": -1}, ValueError, "`n`"),
        ({"tolerance": np.nan}, ValueError, "`tolerance`"),
        ({"method": "svgd"}, NotImplementedError, "fullrank_advi.*not 'svgd'"),
        ({"method": "laplace", "n": 10}, TypeError, "maxiter"),
        ({"maxiter": 2}, TypeError, "maxiter"),
        ({"start_sigma": {"h": 1}}, ValueError, "'h'"),
        ({"start_sigma": {"g": 0}}, ValueError, "positive"),
        ({"more_replacements": {1: 2}}, NotImplementedError, "Minibatch"),
        ({"method": "fullrank_advi"}, ValueError, "at most 0 parameters"),
    ],
)
def test_mistakes(skewed, monkeypatch, call, error, text):
    monkeypatch.setattr(advi, "MAX_FULL_RANK_SIZE", 0)
    with pytest.raises(error, match=text):
        ppl.fit(model=skewed, **call)
