"""The checks after a fit read every chain, and the tails."""

import tracemalloc

import arviz as az
import numpy as np
import pytest
import xarray as xr

import ppl
from ppl.results import container, diagnostics
from ppl.sampling.convergence import problems

pytestmark = pytest.mark.results


def result_of(x):
    axes = ("chain", "draw", "item")
    stats = {"diverging": (axes[:2], np.zeros(x.shape[:2], bool))}
    groups = {"posterior": {"x": (axes[: x.ndim], x)}, "sample_stats": stats}
    return container.pack({name: xr.Dataset(group) for name, group in groups.items()})


def complaints(x):
    return " | ".join(problems(result_of(x), ["x"]))


@pytest.fixture
def many():
    return np.random.default_rng(0).normal(size=(1000, 200, 16))


def test_slow_tails_behind_an_antithetic_bulk():
    rng = np.random.default_rng(0)
    sizes = np.repeat(np.abs(rng.normal(size=(4, 20))), 100, axis=1)
    x = sizes * (-1) ** np.arange(2000)
    assert az.ess(x, method="bulk") > 4000
    assert "(ESS) is below" in complaints(x)


def test_many_sound_chains_take_little_work_and_memory(many, monkeypatch):
    ranked, by_arviz = [], diagnostics._by_arviz
    monkeypatch.setattr(diagnostics, "_by_arviz", lambda x: ranked.append(x.size) or by_arviz(x))
    monkeypatch.setattr(diagnostics, "_VALUES_AT_ONCE", 1000)
    complaints(many[:4])  # imports
    tracemalloc.start()
    found, (_, peak) = complaints(many), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == "" and sum(ranked) < many.size / 4 and peak < many.nbytes


@pytest.mark.parametrize(("fault", "kind"), [("elsewhere", "modes"), ("frozen", "stuck")])
def test_one_chain_in_a_thousand(many, fault, kind, monkeypatch):
    monkeypatch.setattr(diagnostics, "_VALUES_AT_ONCE", 1000)
    many = many[..., :6]
    if fault == "frozen":
        many[837] = 0.1
    else:
        many[837, :, 4] += 30
    assert "chain 837 keeps apart" in complaints(many)
    (found,) = ppl.explain(result_of(many))
    assert found.kind == kind and "837" in found.message


def test_the_worst_of_many_elements_gets_arviz_s_own_figures(many, monkeypatch):
    monkeypatch.setattr(diagnostics, "_VALUES_AT_ONCE", 1000)
    many = many[:100]
    many[..., 11] = np.repeat(many[:, :20, 11], 10, axis=1)
    columns = diagnostics.Columns(container.group_of(result_of(many), "posterior"), ["x"])
    found = diagnostics.diagnose(columns, np.arange(16))
    assert found.ess.argmin() == found.rhat.argmax() == 11
    assert found.bulk_ess[11] == pytest.approx(float(az.ess(many[..., 11])))
    assert found.rhat[11] == pytest.approx(float(az.rhat(many[..., 11])))
