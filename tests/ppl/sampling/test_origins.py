"""A fit knows its model as it was, and is told apart from the fits of others."""

import copy
import gc
import pickle
import weakref

import arviz as az
import numpy as np
import pytest

import ppl
from ppl.results import container
from ppl.sampling.origins import origin_of
from tests.support import conjugate
from tests.support.conjugate import fit_of

pytestmark = pytest.mark.results


def test_prior_sensitivity_needs_no_further_step(tmp_path):
    model = conjugate.regression().model
    fit, whole = (
        fit_of(model),
        fit_of(model, idata_kwargs={"log_likelihood": True, "log_prior": True}),
    )
    ppl.set_data({"X": np.zeros((2, 3))}, model=model)
    fit.to_netcdf(str(tmp_path / "fit.nc"))
    for plain in (az.from_netcdf(str(tmp_path / "fit.nc")), pickle.loads(pickle.dumps(fit))):
        assert type(plain).__module__.startswith(("xarray", "arviz"))
        assert not hasattr(plain, "log_likelihood")
    assert fit.sel(draw=slice(None, None, 2)).log_prior.sizes["draw"] == 500
    assert hasattr(copy.deepcopy(fit), "log_prior") and "log_prior" not in fit
    if container.uses_trees():
        assert az.psense_summary(fit).equals(az.psense_summary(whole))
    else:
        assert az.psens(fit, component="likelihood").equals(az.psens(whole, component="likelihood"))
    assert "log_likelihood" in fit


def test_other_draws_have_no_origin_and_nothing_outlives_the_fit():
    fit = fit_of(model := conjugate.regression().model)
    ppl.set_data({"X": np.ones((40, 3))}, model=model)
    snapshot, edited = weakref.ref(origin_of(fit).model), fit.copy()
    edited["posterior"]["variance"] = edited["posterior"]["variance"] + 1
    assert not hasattr(edited, "log_prior") and snapshot() is not model
    del fit, edited
    gc.collect()
    gc.collect()  # The first frees the draws, whose finalizer lets go of the model.
    assert snapshot() is None


def test_a_changed_shared_value_is_not_taken_for_the_fits():
    with ppl.Model() as model:
        ppl.Normal("y", ppl.Normal("x", centre := ppl.shared(0.0)), 1, observed=1.0)
    fit = fit_of(model)
    centre.set_value(3.0)
    with pytest.warns(UserWarning, match="ppl.shared"):
        assert not hasattr(fit, "log_prior")


def test_only_a_fit_of_this_model_and_data_will_do():
    case = conjugate.regression()
    found = ppl.evidence(fit := fit_of(case.model))
    assert ppl.evidence(fit, model=conjugate.regression().model) == found
    with pytest.raises(ValueError, match=r"\['y'\] had other values"):
        ppl.evidence(fit, model=conjugate.regression(outlier=1).model)
    with conjugate.regression().model as tilted:
        ppl.Potential("tilt", tilted["variance"] / -10)
        with pytest.raises(ValueError, match="log density that it recorded"):
            ppl.cross_validate(fit)
    with pytest.raises(ValueError, match=r"approximation \(laplace\)"):
        ppl.evidence(ppl.fit(method="laplace", model=case.model, random_seed=1))
    with pytest.raises(ValueError, match=r"lacks the model's free variables \['slopes'\]"):
        ppl.evidence(fit_of(case.model, var_names=["variance"]))

    ppl.set_data({"X": np.ones((40, 3))}, model=case.model)
    with pytest.raises(ValueError, match=r"\['X'\] had other values"):
        ppl.evidence(fit, model=case.model)
    assert ppl.evidence(fit) == found
