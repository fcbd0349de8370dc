"""Many large chains either fit, or are refused before they start."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ppl as pm
import samplers
from ppl_core.native import system
from tests.support.fits import quick_fit
from tests.support.scripted import short_slices

SHORT = {"tune": 5, "var_names": ["first"], "cores": 2}


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.Deterministic("first", pm.Normal("x", shape=10_000)[0])
    return model


@contextlib.contextmanager
def address_space(spare):
    import resource

    used = 1024 * int(Path("/proc/self/status").read_text().split("VmSize:")[1].split()[0])
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit that the system enforces")
def test_under_a_real_limit(model):
    """Side by side, these chains would take 500 MB."""
    few = quick_fit(model, 2, chain_ids=[0, 39], **SHORT)["posterior"]["first"]
    with address_space(200_000_000):
        many = quick_fit(model, 2, chains=40, **SHORT)["posterior"]["first"]
        with pytest.raises(MemoryError, match="the state of 5,000 chains.*fewer `chains=`"):
            quick_fit(model, 2, chains=5000, **SHORT)
    np.testing.assert_array_equal(many.sel(chain=[0, 39]), few)


@pytest.mark.parametrize("route", ["checkpoint", "pool"])
def test_few_chains_are_under_way_in_slices(model, monkeypatch, tmp_path, route):
    """Nor does a resumed one hold its state while it waits."""
    under_way, counts, advance = set(), [], samplers.LoadedJob.advance

    def counting(self, states, **options):
        under_way.update(state.chain_id for state in states)
        counts.append(len(under_way))
        pieces = advance(self, states, **options)
        done = [x.state for x in pieces if x.state.is_finished(self.job.settings)]
        under_way.difference_update(state.chain_id for state in done)
        return pieces

    options = SHORT | {"chains": 12, "tune": 12, "max_treedepth": 2, "cores": 1}
    expected = quick_fit(model, 2, **options)["posterior"]
    monkeypatch.setattr(samplers.LoadedJob, "advance", counting)
    monkeypatch.setattr(system, "available_memory", lambda: 40 * 10**6)
    with ThreadPoolExecutor(1) as pool, short_slices(2000):
        options |= {"checkpoint": tmp_path} if route == "checkpoint" else {"executor": pool}
        if route == "checkpoint":
            quick_fit(model, 1, **options)
        assert quick_fit(model, 2, **options)["posterior"].equals(expected)
    assert 1 < max(counts) <= 6


@pytest.mark.parametrize(
    ("megabytes", "options", "words"),
    [
        (34, {"tune": 1000}, 'running chain of 10,000 parameters.*`metric="diag"`'),
        (100, {"chains": 100, "target_ess": 10}, 'of 100 chains.*`chains=`.*`metric="diag"`'),
        (100, {"chains": 100, "callback": print}, "of 100 chains.*`callback=`"),
        (100, {"executor": "processes", "cores": 4}, "4 worker processes.*`cores=`"),
    ],
)
def test_the_largest_part_is_named_before_any_chain_runs(
    model, monkeypatch, megabytes, options, words
):
    monkeypatch.setattr(system, "physical_memory_left", lambda: megabytes * 10**6)
    monkeypatch.delattr(samplers, "sample")
    with pytest.raises(MemoryError, match=words):
        quick_fit(model, 4, **SHORT | options)
