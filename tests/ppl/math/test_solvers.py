"""A root, an integral or a loop that stops serves a model as its closed form does."""

import pickle
import warnings

import cloudpickle
import numpy as np
import pytest
import scipy.stats

import ppl
import ppl.math as pt
from ppl_core.graph.node import ShapeError
from tests.support.fits import fit_with, predict, quick_fit

rng = np.random.default_rng(2)
TIMES = rng.uniform(0.2, 3, 12)
OBSERVED = np.sqrt(2 * TIMES) + 0.1 * rng.normal(size=12)


def herons_steps(square):
    def step(x):
        following = (x + square / x) / 2
        return following, ppl.until((abs(following - x) < 1e-12).all())

    return ppl.scan(step, outputs_info=pt.ones_like(square), n_steps=99, return_updates=False)


def by_system(square):
    return pt.root(
        lambda x: [x[..., 0] * x[..., 1] - square, x[..., 0] - x[..., 1]], [1, 1], system=True
    )[:, 0]


SQUARE_ROOTS = {
    "until": lambda square: herons_steps(square)[-1],
    "root": lambda square: pt.root(lambda x: x * x - square, bracket=(0, np.inf)),
    "system": by_system,
    "integral": lambda square: pt.integrate(lambda x: 0.5 * pt.sqrt(square / x), 0, 1),
}


def model_of(square_root):
    with ppl.Model(coords={"row": range(12)}) as model:
        square = ppl.LogNormal("rate") * ppl.Data("time", TIMES, dims="row")
        mean = ppl.Deterministic("mean", square_root(square), dims="row")
        ppl.Normal("y", mean, 0.1, observed=OBSERVED, dims="row")
    return model


def test_a_fit():
    model = model_of(SQUARE_ROOTS["root"])
    fit = quick_fit(model, 1000, chains=1)
    rate = fit.posterior["rate"].values.reshape(-1, 1)
    grid = np.linspace(1.5, 2.5, 999)
    weights = scipy.stats.norm(np.sqrt(np.outer(grid, TIMES)), 0.1).pdf(OBSERVED).prod(1)
    weights *= scipy.stats.lognorm(1).pdf(grid)
    assert rate.mean() == pytest.approx(np.average(grid, weights=weights), abs=0.2 * rate.std())
    np.testing.assert_allclose(fit.posterior["mean"][0], np.sqrt(rate * TIMES), 1e-8)


@pytest.mark.parametrize("kind", SQUARE_ROOTS)
def test_predictions_and_the_log_likelihood_of_a_pickled_model(kind):
    model, rate = pickle.loads(cloudpickle.dumps(model_of(SQUARE_ROOTS[kind]))), np.c_[[0.1, 2, 50]]
    slope = pt.grad(model["mean"].sum(), model["rate"])
    assert slope.eval({model["rate"]: 4.0}) == pytest.approx(np.sqrt(TIMES).sum() / 4, 1e-8)
    fit = fit_with(model, 3, rate=0.0)
    fit.posterior["rate"].values = rate.T
    ppl.compute_log_likelihood(fit, model=model, progressbar=False)
    expected = scipy.stats.norm(np.sqrt(rate * TIMES), 0.1).logpdf(OBSERVED)
    np.testing.assert_allclose(fit.log_likelihood["y"][0], expected, 1e-6)
    prior = ppl.sample_prior_predictive(20, model, random_seed=1).prior
    np.testing.assert_allclose(prior["mean"][0] ** 2, np.outer(prior["rate"], TIMES), 1e-8)
    ppl.set_data({"time": [1.0, 9.0]}, model, coords={"row": [20, 21]})
    np.testing.assert_allclose(predict(fit, model, "mean"), np.sqrt(rate * [1, 9]), 1e-8)


def test_a_fit_rejects_the_points_that_have_no_root_and_says_so():
    with ppl.Model():
        square = ppl.Normal("square", 1, initval=1.0)
        ppl.Normal("y", pt.root(lambda x: x * x - square, bracket=(0, 9)), 1000, observed=0.0)
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = quick_fit(draws=2000, chains=1, compute_convergence_checks=True)
    assert any("`ppl.math.root` found no root in its bracket" in str(x.message) for x in caught)
    draws = fit.posterior["square"].values
    assert draws.min() > 0
    assert draws.mean() == pytest.approx(scipy.stats.truncnorm(-1, np.inf, 1).mean(), abs=0.15)


def test_a_model_refuses_rows_of_varying_number():
    with ppl.Model():
        steps = herons_steps(ppl.LogNormal("square"))
        ppl.Potential("all_of_them", -steps)
        for define in (ppl.Deterministic, ppl.Normal):
            with pytest.raises(ShapeError, match=r"'rows'.* as many rows as it takes steps"):
                define("rows", steps[1:])
        ppl.Normal("y", steps.cumsum()[-1], observed=1.0)
        with pytest.raises(ShapeError, match="as many rows as it takes steps"):
            quick_fit()
        with pytest.raises(ShapeError, match="as many rows"), pytest.warns(match="potentials"):
            ppl.sample_prior_predictive(3)
    with pytest.raises(NotImplementedError, match="cannot make random variables"):
        ppl.scan(lambda x: (x + ppl.Normal.dist(), ppl.until(x > 1)), outputs_info=0.0, n_steps=9)


def test_data_may_decide_the_number_of_rows():
    with ppl.Model() as model:
        ppl.Normal("x", herons_steps(ppl.Data("square", 1.0))[::-1])
        assert model.initial_point()["x"].tolist() == [1]
        ppl.set_data({"square": 4.0})
        assert model.initial_point()["x"][-2:].tolist() == [2.05, 2.5]
