import signal
import warnings

import numpy as np
import pytest

import ppl as pm
from ppl.results.container import group_of
from tests.support.scripted import no_warnings, short_slices, snapshot

pytestmark = pytest.mark.results
GROUPS = ["posterior", "sample_stats", "observed_data", "constant_data"]
HOSTILE = '<b> ../é "*/ \n'


@pytest.fixture(scope="module")
def model():
    days = np.array(["2024-02-28", "2024-02-29", "2024-03-01"], "M8[s]")
    with pm.Model(coords={"day": days, "site": ["north", HOSTILE]}) as model:
        mu = pm.Normal("mu", 0, 1, dims="site")
        sigma = pm.HalfNormal("σ of it", 1)
        pm.Deterministic("positive", mu > 0, dims="site")
        rate = pm.math.exp(mu[0] * pm.Data("x", [0.0, 1, 2], dims="day") + sigma)
        pm.Poisson("y", rate, observed=[1, 3, 9], dims="day")
    return model


@pytest.fixture
def fit(model, tmp_path):
    def fit(draws=30, **options):
        defaults = {"tune": 40, "random_seed": 1, "checkpoint": tmp_path, "progressbar": False}
        return pm.sample(draws, model=model, compute_convergence_checks=False, **defaults | options)

    return fit


def assert_equal(result, expected, groups=GROUPS):
    for name in groups:
        ours, theirs = group_of(result, name), group_of(expected, name)
        assert ours.equals(theirs), name
        assert [x.dtype for x in ours.values()] == [theirs[key].dtype for key in ours]


def test_load_and_resume_give_what_a_plain_fit_does(fit, tmp_path):
    expected = fit(checkpoint=None, discard_tuned_samples=False)
    groups = [*GROUPS, "warmup_posterior", "warmup_sample_stats"]
    with no_warnings():
        fit(10, discard_tuned_samples=False)
        assert_equal(fit(discard_tuned_samples=False), expected, groups)
        before = snapshot(tmp_path)
        loaded = pm.load(str(tmp_path))
    assert_equal(loaded, expected, groups)
    assert isinstance(expected, type(loaded)) and snapshot(tmp_path) == before
    assert loaded.posterior.attrs["random_seed"] == "1"
    loaded.to_netcdf(tmp_path / "fit.nc")


def test_variables_kept_only_for_the_log_likelihood_stay_hidden(fit, tmp_path):
    options = {"var_names": ["mu"], "idata_kwargs": {"log_likelihood": True}}
    assert_equal(fit(**options), fit(checkpoint=None, **options), ["log_likelihood"])
    assert list(pm.load(tmp_path).posterior.data_vars) == ["mu"]


def test_chains_of_separate_tasks_keep_their_numbers_and_a_hole_is_named(fit, tmp_path):
    for task in (3, 1, 0):
        assert fit(chain_ids=[task]).posterior["chain"].values.tolist() == [task]
    with pytest.warns(UserWarning, match=r"nothing is saved of chains \[2\]"):
        assert pm.load(tmp_path).posterior["chain"].values.tolist() == [0, 1, 3]
    fit(chain_ids=[2])
    with no_warnings():
        assert_equal(pm.load(tmp_path), fit(checkpoint=None))


def test_unequal_chains_are_cut_to_keep_the_most_draws_unless_chosen(fit, tmp_path):
    for task, draws in enumerate((30, 25, 4)):
        fit(draws, chain_ids=[task])
    with pytest.warns(UserWarning, match=r"\[30, 25, 4\] draws.* first 25 of chains \[0, 1\]"):
        assert_equal(pm.load(tmp_path), fit(25, chains=2, checkpoint=None))
    with no_warnings():
        assert_equal(pm.load(tmp_path, chain_ids=[0]), fit(chains=1, checkpoint=None))


def test_a_run_in_warm_up_loads_with_no_draws_and_says_so(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "samplers.Progress.update", lambda _, s: s.tuned and signal.raise_signal(signal.SIGINT)
    )
    with short_slices(1000), pytest.warns(UserWarning, match="interrupted"):
        fit(chains=1)
    with pytest.warns(UserWarning, match=r"not finished \(chain 0 has 0 of 30 draws\)"):
        assert pm.load(tmp_path).posterior["mu"].shape == (1, 0, 2)


def test_a_run_with_no_chain_saved_loads_empty_and_a_refusal_says_to_remove_it(tmp_path):
    with pm.Model():
        pm.Potential("never", pm.math.log(-pm.HalfNormal("x")))
        with pytest.raises(pm.SamplingError):
            pm.sample(checkpoint=tmp_path, progressbar=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert pm.load(tmp_path).posterior.sizes["draw"] == 0
    assert any("chains [0, 1, 2, 3]" in str(warning.message) for warning in caught)
    with pm.Model(), pytest.raises(pm.CheckpointError, match="No chain has been saved"):
        pm.HalfNormal("x")
        pm.sample(checkpoint=tmp_path)


def test_mistakes_are_named(fit, tmp_path):
    with pytest.raises(FileNotFoundError, match="no checkpoint in .*nowhere"):
        pm.load(tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()
    fit()
    for chain_ids in (2, [], [-1], ["0"]):
        with pytest.raises((TypeError, ValueError), match="chain_ids"):
            pm.load(tmp_path, chain_ids=chain_ids)
