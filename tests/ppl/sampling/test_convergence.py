"""The checks after a fit read every chain, and the tails."""

import tracemalloc

import arviz as az
import numpy as np
import pytest
import xarray as xr

import ppl
from ppl.results import container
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


def test_many_sound_chains_take_little_memory(many):
    complaints(many[:4])  # imports
    tracemalloc.start()
    found, (_, peak) = complaints(many), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == "" and peak < many.nbytes


@pytest.mark.parametrize(("fault", "kind"), [("elsewhere", "modes"), ("frozen", "stuck")])
def test_one_chain_in_a_thousand(many, fault, kind):
    many = many[..., :6]
    if fault == "frozen":
        many[837] = 0.1
    else:
        many[837, :, 4] += 30
    assert "chain 837 keeps apart" in complaints(many)
    (found,) = ppl.explain(result_of(many))
    assert found.kind == kind and "837" in found.message
