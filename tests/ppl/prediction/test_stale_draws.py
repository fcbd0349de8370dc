"""Draws that no longer mean what they did in the fit."""

import warnings

import numpy as np
import pytest

import ppl
from ppl.results.container import group_of

QUIET = {"random_seed": 1, "progressbar": False, "compute_convergence_checks": False}
pytestmark = [
    pytest.mark.results,
    pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning"),
]


def build():
    with ppl.Model(coords={"site": ["north", "south"]}) as model:
        level = ppl.Normal("level", [0, 100], 0.01, dims="site")
        slope = ppl.Normal("slope", ppl.Normal("typical", 1, 0.01), 0.01)
        mean = level[[0, 1, 1]] + slope * ppl.Data("x", [1.0, 2.0, 3.0])
        ppl.Normal("y", mean, 0.01, observed=ppl.Data("seen", [1, np.nan, 103]))
    return model


@pytest.fixture(scope="module")
def fit():
    return ppl.sample(50, chains=1, model=build(), **QUIET)


def predicted(draws, model, **options):
    result = ppl.sample_posterior_predictive(draws, model, random_seed=1, **options)
    return result.posterior_predictive["y"].values[0]


def test_draws_are_matched_by_label(fit):
    turned = fit.posterior.isel(site=[1, 0])
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.simplefilter("ignore", ppl.errors.ImputationWarning)
        assert np.array_equal(predicted(turned, build()), predicted(fit.posterior, build()))
    pointwise = [
        ppl.compute_log_likelihood(draws, model=build(), extend_inferencedata=False)
        for draws in (turned, fit)
    ]
    assert np.array_equal(*[x["y_observed"] for x in pointwise])


def test_draws_whose_labels_were_renamed_still_fit(fit):
    renamed = group_of(fit, "posterior").assign_coords(site=["N", "S"])
    model = build()
    assert predicted(renamed, model).mean(0) == pytest.approx([1, 102, 103], abs=0.1)
    model.set_dim("site", 2, ["S", "N"])
    assert predicted(renamed, model)[:, 0].mean() == pytest.approx(101, abs=0.1)


def test_imputed_values_are_kept_only_while_they_apply(fit):
    imputed = fit.posterior["y_unobserved"].values[0, :, 0]
    assert np.array_equal(predicted(fit, build())[:, 1], imputed)

    moved = build()
    moved.set_data("x", [1.0, 50.0, 3.0])
    for draws in (fit, fit.posterior):
        assert predicted(draws, moved).mean(0) == pytest.approx([1, 150, 103], abs=1)
    for shared in (True, False):
        flat = ppl.do(build(), {"slope": 0.0}, make_interventions_shared=shared)
        assert predicted(fit, flat).mean(0) == pytest.approx([0, 100, 100], abs=0.1)


@pytest.mark.parametrize("seen", [[np.nan, 102, 103], [1, 103, np.nan]])
def test_imputed_values_never_fill_other_gaps(fit, seen):
    model = build()
    model.set_data("seen", seen)
    assert predicted(fit, model).mean(0) == pytest.approx([1, 102, 103], abs=0.1)
    with pytest.raises(ValueError, match="other observations of 'y'"):
        ppl.compute_deterministics(fit, model=model)


@pytest.mark.parametrize("shared", [True, False])
def test_draws_below_an_intervention_are_drawn_anew(fit, shared):
    model = ppl.do(build(), {"typical": 5.0}, make_interventions_shared=shared)
    assert predicted(fit, model).mean(0) == pytest.approx([5, 110, 115], abs=0.1)
    frozen = predicted(fit, model, freeze_vars=["slope"])
    assert frozen.mean(0) == pytest.approx([1, 102, 103], abs=0.1)


def test_a_fitted_variable_without_draws_is_pointed_out():
    model = build()
    partial = ppl.sample(50, chains=1, model=model, var_names=["slope"], **QUIET)
    with pytest.warns(UserWarning, match=r"\['level'\] are drawn from their priors"):
        predicted(partial, model)
    with warnings.catch_warnings(action="error"):
        predicted(partial, model, sample_vars=["level", "y"])
