"""The native screen gives every element the figures that the installed ArviZ gives it."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

from ppl.results import container, diagnostics
from ppl.results.diagnostics import Columns, confirm, diagnose
from ppl_core.native import NoCompilerError
from samplers import progress
from tests.support.processes import run_python

pytestmark = [pytest.mark.results, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def hard_cases(chains, length):
    rng, shape = np.random.default_rng(length), (chains, length)
    last = (np.arange(chains) == chains - 1)[:, None]

    def series(correlation=0.3):
        return lfilter([1], [1, -correlation], rng.normal(size=shape))

    def with_some(value, share):
        return np.where(rng.uniform(size=shape) < share, value, series())

    stays = np.maximum.accumulate(np.arange(length) * (rng.uniform(size=shape) < 0.4), axis=1)
    return {
        "antithetic": series(-0.9),
        "slow": series(0.98),
        "walk": series(1),
        "heavy tails": series() / series(),
        "many decades": np.exp(60 * series(0.8)),
        "far from zero": 1e9 + 1e-5 * series(),
        "tiny": 1e-200 * series(),
        "rounding errors": 1 + 2e-16 * series(),
        "repeats": np.take_along_axis(series(), stays, axis=1),
        "a stuck chain": np.where(last, 0.1, series()),
        "a shifted chain": series() + 0.5 * last,
        "a wider chain": series() * (1 + 2 * last),
        "a trend": series() + np.linspace(0, 1, length),
        "counts": rng.poisson(np.exp(series(0.7))),
        "rare flags": series(0.9) > 4,
        "both zeros": np.round(0.3 * series()),
        "constant": np.full(shape, 0.1),
        "some NaN": with_some(np.nan, 0.05),
        "negative NaN": with_some(-np.nan, 0.05),
        "some infinite": with_some(np.inf, 0.03) * np.sign(series()),
    }


def columns_of(cases):
    arrays = {name: (("chain", "draw", f"{name}_item")[: x.ndim], x) for name, x in cases.items()}
    return Columns(xr.Dataset(arrays), list(cases))


def by_arviz(x):
    x = np.asarray(x, float)
    half = x.shape[1] // 2
    data, several = (
        xr.Dataset({"x": (("chain", "draw"), array)})
        for array in (x, x if len(x) > 1 else x[0, : 2 * half].reshape(2, half))
    )
    figures = az.ess(data), az.ess(data, method="tail"), az.rhat(several)
    return [float(figure["x"]) for figure in figures]


def assert_agrees(cases, found):
    for k, (name, x) in enumerate(cases.items()):
        ours = [figure[k] for figure in found[:3]]
        np.testing.assert_allclose(ours, by_arviz(x), rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("shape", [(4, 1000), (3, 333), (1, 403), (2, 100), (20, 101)])
def test_hard_cases_need_no_help_from_arviz(shape, monkeypatch):
    monkeypatch.delattr(diagnostics, "_by_arviz")
    cases = hard_cases(*shape)
    assert_agrees(cases, diagnose(columns_of(cases)))


def test_arviz_gets_what_would_take_the_screen_quadratic_time(monkeypatch):
    noise = np.random.default_rng(0).normal(size=(2, 6000))
    apart, unsortable = noise + [[0], [9]], 1e9 + 1e-5 * noise
    unsortable[0, 0] = 0
    cases = {"sound": noise, "apart": apart, "unsortable": unsortable}
    counts, judge = [], diagnostics._by_arviz
    monkeypatch.setattr(diagnostics, "_by_arviz", lambda x: counts.append(x.shape[2]) or judge(x))
    assert_agrees(cases, diagnose(columns_of(cases)))
    assert sum(counts) == 2


def test_arviz_gets_everything_where_there_is_no_compiler(monkeypatch):
    def missing(*_, **__):
        raise NoCompilerError

    monkeypatch.setattr(diagnostics, "Screen", missing)
    cases = hard_cases(2, 100)
    assert_agrees(cases, diagnose(columns_of(cases)))


def test_the_tails_follow_arviz_s_setting():
    if not container.uses_trees():
        pytest.skip("they are fixed before ArviZ 1")
    cases = hard_cases(2, 100)
    with az.rc_context({"stats.ci_prob": 0.99}):
        assert_agrees(cases, diagnose(columns_of(cases)))


def test_arviz_has_the_last_word_on_the_worst():
    cases = {name: hard_cases(4, 200)[name] for name in ("antithetic", "walk", "some NaN")}
    found = diagnose(columns := columns_of(cases))
    found.bulk_ess[1] *= 1.5
    confirm(columns, found)
    assert_agrees(cases, found)


def test_threads_and_blocks_change_nothing_and_show_progress(monkeypatch, capsys):
    x = np.random.default_rng(0).normal(size=(2, 100, 70)).cumsum(axis=1)
    columns = columns_of({"a": x[..., 0], "none": x[..., :0], "b": x[..., 1:]})
    np.testing.assert_array_equal(columns.draws([69, 0, 3]), x[..., [69, 0, 3]])
    whole = diagnose(columns)
    columns.block_width = 3
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_COUNTS", 0)
    np.testing.assert_array_equal(diagnose(columns, cores=3, progressbar=True), whole)
    assert capsys.readouterr().err.endswith("Checking convergence: 70 of 70 elements\n")


def test_a_warning_needs_neither_arviz_s_statistics_nor_scipy_s():
    if not container.uses_trees():
        pytest.skip("the result itself is ArviZ's before ArviZ 1")
    printed = run_python("""
        import sys, warnings, ppl
        with ppl.Model(), warnings.catch_warnings(record=True) as caught:
            ppl.NormalMixture("x", [0.5, 0.5], [-30, 30], [1, 1])
            ppl.sample(100, chains=2, initvals=[{"x": -30}, {"x": 30}], random_seed=1)
        assert "R-hat is above" in str(caught[0].message)
        print(*sys.modules)
    """)
    assert not {"arviz", "arviz_stats", "scipy.stats"}.intersection(printed.split())
