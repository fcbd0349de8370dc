"""`target_ess` extends chains until ArviZ is satisfied, or says who fell short."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pytest

import ppl
from ppl.results import memory
from ppl.sampling import target
from samplers import Progress
from tests.support.fits import quick_fit, regression

pytestmark = [pytest.mark.results, pytest.mark.filterwarnings("error::ppl.ConvergenceWarning")]


@pytest.fixture(scope="module")
def model():
    return regression(rows=8)


@pytest.fixture(scope="module")
def extended(model):
    return quick_fit(model, 100, target_ess=1500, discard_tuned_samples=False)


def length(fit):
    return fit["posterior"].sizes["draw"]


def assert_same_draws(a, b, groups=("posterior", "sample_stats")):
    for group in groups:
        for name, array in a[group].data_vars.items():
            np.testing.assert_array_equal(array, b[group][name])


def test_every_variable_meets_the_target_without_much_waste(extended):
    table = az.summary(extended, kind="diagnostics", round_to="none")
    assert len(table) == 12
    assert 1500 <= table[["ess_bulk", "ess_tail"]].min(axis=None) < 4000
    assert table["r_hat"].max() < 1.01


def test_it_is_the_run_of_that_length_with_one_warm_up(model, extended):
    plain = quick_fit(model, length(extended), discard_tuned_samples=False)
    assert_same_draws(extended, plain, ("posterior", "sample_stats", "warmup_posterior"))


def test_a_first_round_that_suffices_is_the_last(model):
    assert length(quick_fit(model, 1000, target_ess=100)) == 1000


def test_too_few_draws_to_judge_are_extended(model):
    assert length(quick_fit(model, 0, target_ess=1)) >= 100


def test_where_it_stops_does_not_depend_on_the_executor(model, extended):
    with ThreadPoolExecutor(2) as pool:
        for executor in (pool, "processes"):
            fit = quick_fit(model, 100, target_ess=1500, executor=executor, cores=1)
            assert_same_draws(fit, extended)


def test_a_checkpoint_resumes_to_the_same_length(model, extended, tmp_path):
    for earlier in (150, 3 * length(extended)):
        quick_fit(model, earlier, checkpoint=tmp_path)
        assert_same_draws(quick_fit(model, 100, target_ess=1500, checkpoint=tmp_path), extended)


def test_the_cap_names_what_fell_short(model):
    with pytest.warns(ppl.ConvergenceWarning, match="max_draws=300") as caught:
        fit = quick_fit(model, 100, target_ess=1e5, max_draws=300)
    assert length(fit) == 300
    (warning,) = caught
    assert warning.filename.endswith("fits.py")
    assert re.search(r"'a\[(north|south)\]' \(bulk ESS \d+, tail ESS \d+", str(warning.message))
    assert "7 more of 'mu'" in str(warning.message)


def test_r_hat_alone_keeps_it_going_to_the_default_cap():
    with ppl.Model():
        ppl.Normal("calm")
        ppl.NormalMixture("x", [0.5, 0.5], [-30, 30], [1, 1])
        with pytest.warns(ppl.ConvergenceWarning, match="not reached by 'x'") as caught:
            fit = quick_fit(None, 100, chains=2, initvals=[{"x": -30}, {"x": 30}], target_ess=1)
    assert length(fit) == 2000
    assert "calm" not in str(caught[0].message)


def test_one_chain_with_constants_and_variables_drawn_afterwards():
    with ppl.Model():
        x = ppl.Normal("x")
        ppl.Deterministic("constant", ppl.math.zeros(2))
        ppl.Poisson("count", ppl.math.exp(x))
        fit = quick_fit(None, 100, chains=1, target_ess=500)
    assert float(az.ess(fit, var_names=["count"])["count"]) >= 500
    assert length(fit) < 2000


def test_it_stops_with_its_draws_when_more_would_not_fit(model, monkeypatch):
    monkeypatch.setattr(memory, "ALWAYS_FITS", 0)
    monkeypatch.setattr(memory.system, "available_memory", lambda: 1_000_000)
    with pytest.warns(ppl.ConvergenceWarning, match="more would not fit.*var_names"):
        assert length(quick_fit(model, 100, target_ess=1e5)) == 400


@pytest.mark.parametrize("during", ["the diagnostics", "a later round"])
def test_ctrl_c_keeps_the_draws(model, extended, monkeypatch, during):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    if during == "the diagnostics":
        monkeypatch.setattr(target, "diagnose", interrupt)
    else:
        monkeypatch.setattr(Progress, "report", lambda *args: args[2] > 300 and interrupt())
    with pytest.warns(UserWarning, match="interrupted"):
        fit = quick_fit(model, 100, tune=200, target_ess=1500)
    monkeypatch.undo()
    assert length(fit) >= 100
    assert_same_draws(fit, quick_fit(model, length(fit), tune=200))


def test_progress_counts_all_rounds(model, capsys):
    fit = quick_fit(model, 100, tune=200, target_ess=1500, progressbar=True)
    total = f"{4 * (200 + length(fit)):,}"
    assert f"{total} of {total} draws" in capsys.readouterr().err.splitlines()[-1]


def test_the_usual_warning_of_low_ess_yields_to_the_target(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        quick_fit(model, 100, target_ess=10, compute_convergence_checks=True)
    assert not [w for w in caught if "ESS" in str(w.message)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"target_ess": x}, "`target_ess` must") for x in (0, -1, True, "400", np.nan, np.inf)],
        ({"max_draws": 500}, "caps `target_ess`"),
        ({"target_ess": 400, "max_draws": 150}, "from 200 up"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises(ValueError, match=message):
        quick_fit(model, **options)
