"""A value that the user sets reaches everything downstream of it."""

import numpy as np
import pytest

import ppl
from tests.support.fits import MANY, assert_moments, fit_with, predict

pytestmark = [
    pytest.mark.results,
    pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning"),
]
EXACT = 1e-9


def chain():
    with ppl.Model() as model:
        a = ppl.Normal("a", 0, ppl.Data("scale", 1.0))
        x = ppl.Normal("x", a * ppl.Data("dose", 1.0), 3)
        last = ppl.Normal("last", ppl.Normal("middle", ppl.Deterministic("twice", 2 * x), 3), 4)
        ppl.Normal("y", last + ppl.Normal("aside"), EXACT, observed=0.0)
    return model


FITTED = {"a": 1.0, "x": 2.0, "twice": 4.0, "middle": 5.0, "last": 6.0, "aside": 100.0}


@pytest.mark.filterwarnings("ignore:the intervention on")
@pytest.mark.parametrize(
    ("change", "frozen", "mean", "deviation"),
    [
        (lambda m: {"x": 10.0}, [], 120, 5),
        (lambda m: {"x": m["a"] + 10}, [], 122, 5),
        (lambda m: {"x": m["x"] + 10}, [], 124, 5),
        (lambda m: {"twice": 7.0}, [], 107, 5),
        (lambda m: {"x": 10.0}, ["middle"], 106, 0),
        (lambda m: {"aside": 0.0}, [], 6, 0),
    ],
)
def test_latent_variables_below_an_intervention(change, frozen, mean, deviation):
    model = chain()
    fit, changed = fit_with(model, MANY, **FITTED), ppl.do(model, change(model))
    assert_moments(predict(fit, changed, freeze_vars=frozen), mean, deviation)
    assert_moments(predict(fit, changed.copy(), freeze_vars=frozen), mean, deviation)


def test_latent_variables_below_one_that_is_drawn_anew():
    model = chain()
    fit = fit_with(model, MANY, **FITTED)
    assert_moments(predict(fit, model, sample_vars=["x"]), 102, np.hypot(6, 5))
    assert_moments(predict(fit, model, sample_vars=["x"], freeze_vars=["middle"]), 106, 0)


@pytest.mark.parametrize("shared", [True, False])
def test_an_intervention_that_was_fitted_keeps_the_fit(shared):
    model = ppl.do(chain(), {"x": 2.0}, make_interventions_shared=shared)
    values = {k: x for k, x in FITTED.items() if not (shared and k == "x")}
    fit = fit_with(model, MANY, **values)
    assert_moments(predict(fit, model), 106, 0)
    assert_moments(predict(fit, ppl.do(model, {"x": 3.0})), 106, 5)


def test_new_data_reaches_latent_variables_but_a_new_prior_keeps_the_fit():
    model = chain()
    fit = fit_with(model, MANY, **FITTED)
    model.set_data("dose", 10.0)
    assert_moments(predict(fit, model), 120, np.sqrt(61))
    ppl.set_data({"dose": 1.0, "scale": 2.0}, model)
    with pytest.warns(UserWarning, match=r"\['a'\] keep their posterior draws"):
        result = ppl.sample_posterior_predictive(fit, model, var_names=["a"])
    assert (result.posterior_predictive["a"] == 1).all()


@pytest.mark.parametrize(
    "prior",
    [
        lambda X, s: ppl.Normal("b", 0, s / X.std(axis=0)),
        lambda X, s: ppl.Normal("b", 0, s / ppl.math.sqrt((X * X).sum(axis=0))),
        lambda X, s: ppl.MvNormal("b", 0, tau=s * X.T @ X),
    ],
)
def test_a_prior_tuned_to_the_predictors_keeps_its_draws(prior):
    with ppl.Model() as model:
        X = ppl.Data("X", [[1.0, 0], [0, 2], [3, 1]])
        ppl.Normal("y", X @ prior(X, ppl.HalfNormal("s")), EXACT, observed=np.zeros(3))
    fit = fit_with(model, s=1.0, b=[10.0, 20.0])
    assert_moments(predict(fit, ppl.do(model, {"X": 1.0})), 30, 0)
    model.set_data("X", [[1.0, 2.0]])
    assert_moments(predict(fit, model), 50, 0)


def imputed(seen, t=(0.0, 0.0, 0.0)):
    with ppl.Model() as model:
        mean = ppl.Normal("m") + ppl.Data("t", t)
        x = ppl.Normal("x", mean, 3, observed=ppl.Data("seen", seen))
        ppl.Normal("y", ppl.Deterministic("mu", 2 * x), EXACT, observed=np.zeros(3))
    return model


def test_an_imputed_predictor():
    model = imputed([1, np.nan, 5])
    fit = fit_with(model, MANY, m=10.0, x_unobserved=[4.0])
    assert_moments(predict(fit, model), [2, 8, 10], 0)
    assert_moments(predict(fit, model, "x_observed"), 10, [3, 3])
    assert_moments(predict(fit, model, sample_vars=["x"]), 20, [6, 6, 6])
    assert_moments(predict(fit, ppl.do(model, {"m": 0.0})), 0, [6, 6, 6])
    model.set_data("seen", [np.nan, 7, 8])
    assert_moments(predict(fit, model), [20, 14, 16], [6, 0, 0])
    ppl.set_data({"seen": [3.0, 4.0], "t": [1.0, 1.0]}, model)
    assert_moments(predict(fit, model), [6, 8], 0)


def test_an_observed_mediator_is_drawn_unless_it_alone_is_set():
    model = imputed([1.0, 3, 5])
    fit = fit_with(model, MANY, m=10.0)
    assert_moments(predict(fit, model), 20, [6, 6, 6])
    model.set_data("seen", [0.0, 0, 1])
    assert_moments(predict(fit, model), [0, 0, 2], 0)
    model.set_data("t", [1.0, 1, 1])
    assert_moments(predict(fit, model), 22, [6, 6, 6])


def test_an_outcome_that_has_children_may_hold_places():
    with ppl.Model() as model:
        x = ppl.Normal("x", 10, 3, observed=ppl.Data("seen", [1.0, 2.0]))
        ppl.Normal("y", x, 4, observed=[0.0, 0.0])
    fit = fit_with(model, MANY, other=0.0)
    model.set_data("seen", np.zeros(3))
    assert_moments(predict(fit, model), 10, [5, 5, 5])


def test_new_gaps_in_correlated_predictors():
    with ppl.Model() as model:
        seen = ppl.Data("seen", [[1.0, np.nan]])
        x = ppl.MvNormal("x", [0, 0], [[1, 0.6], [0.6, 1]], observed=seen)
        ppl.Normal("y", x.sum(1), EXACT, observed=[0.0])
    fit = fit_with(model, MANY, x_unobserved=[4.0])
    assert_moments(predict(fit, model), [5], 0)
    model.set_data("seen", [[np.nan, 10], [1, 2], [np.nan, np.nan]])
    assert_moments(predict(fit, model), [16, 3, 0], [0.8, 0, np.sqrt(3.2)])


def test_a_prior_heeds_constraints_on_variables_that_were_not_asked_for():
    with ppl.Model() as model:
        ppl.Normal("x", ppl.Normal("mu"), transform=ppl.distributions.transforms.log)
    prior = ppl.sample_prior_predictive(MANY, model, ["mu"], 1, return_inferencedata=False)
    assert list(prior) == ["mu"]
    assert_moments(prior["mu"], np.sqrt(1 / np.pi), np.sqrt(1 - 1 / np.pi))


@pytest.mark.parametrize("form", ["marginal", "rotated", "centred"])
def test_new_inputs_of_a_gaussian_process_are_refused(form):
    inputs, kernel = np.arange(3.0)[:, None], ppl.gp.cov.ExpQuad(1, 1.0)
    with ppl.Model() as model:
        X = ppl.Data("X", inputs)
        if form == "marginal":
            ppl.gp.Marginal(cov_func=kernel).marginal_likelihood("y", X, np.zeros(3), 0.1)
        else:
            f = ppl.gp.Latent(cov_func=kernel).prior("f", X, reparameterize=form == "rotated")
            ppl.Normal("y", f, observed=np.zeros(3))
    fit = fit_with(model, other=0.0, **{x.name: np.ones(3) for x in model.free_RVs})
    for rows in (inputs[::-1], inputs[:2]):
        model.set_data("X", rows)
        with pytest.raises(ValueError, match=r"\['X'\] changed since the fit.*conditional"):
            predict(fit, model)
    if form != "marginal":
        assert predict(fit, model, sample_vars=model.free_RVs).shape == (1, 2)
