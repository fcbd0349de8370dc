"""Automatic centring on a GPU."""

import dataclasses

import numpy as np
import pytest

import ppl as pm
import samplers
from samplers.cuda import DeviceJob, programs
from tests.support.fits import quick_fit
from tests.support.gpu import compile_for_h100, has_card
from tests.support.schools import ERRORS, assert_exact, assert_lp, assert_mean, schools

CHAINS = 64 if has_card() else 2


def job_of(model, monkeypatch, **options):
    def keep(job, **_):
        raise StopIteration(job)

    with monkeypatch.context() as patch, pytest.raises(StopIteration) as caught:
        patch.setattr(samplers, "sample", keep)
        quick_fit(model, device="cuda", **options)
    return dataclasses.replace(caught.value.value, keeps_states=True)


def test_eight_schools(device):
    fit = quick_fit(schools(), 600, chains=CHAINS, device=device)
    assert_exact({k: x.values for k, x in fit["posterior"].data_vars.items()}, ERRORS)
    assert_lp(fit["posterior"], fit["sample_stats"])


def test_vectors_and_series_keep_their_prior(device):
    with pm.Model() as model:
        scale = pm.LogNormal("scale", 0, 1.5)
        pm.MvNormal("vectors", 0, scale**2 * np.array([[1, 0.8], [0.8, 1]]), shape=(3, 2))
        pm.GaussianRandomWalk("walk", 0, scale, init_dist=pm.Normal.dist(), steps=33)
    posterior = quick_fit(model, 300, chains=CHAINS, device=device)["posterior"]
    scale, vectors, walk = (posterior[k].values for k in ("scale", "vectors", "walk"))
    assert_mean(np.log(scale) ** 2, 1.5**2)
    assert_mean(vectors[:, :, 0].prod(-1) / scale**2, 0.8)
    assert_mean(((walk[..., -1] - walk[..., 0]) / scale) ** 2, 33)


def test_the_same_bits_under_both_schedules_and_in_slices(device, monkeypatch):
    job = job_of(schools(), monkeypatch, draws=20, tune=100, chains=1)
    expected = DeviceJob(job, "own warps").run()
    assert "centring" in expected.states[0].arrays
    loaded, result = DeviceJob(job, "shared grid"), samplers.Result.empty(job)
    while not result.states[0].is_finished(job.settings):
        result.add(*loaded.advance(result.states, transitions=13))
    np.testing.assert_equal(result.draws.values, expected.draws.values)
    np.testing.assert_equal(result.states[0].arrays, expected.states[0].arrays)


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")], ids="-".join)
def test_a_recentred_chain_moves_between_devices(device, tmp_path, devices):
    model, options = schools(), {"tune": 150, "chains": 1, "checkpoint": tmp_path}
    first = quick_fit(model, 5, device=devices[0], **options)
    with pytest.warns(UserWarning, match="continues in another setting"):
        fit = quick_fit(model, 40, device=devices[1], **options)
    assert_lp(fit["posterior"], fit["sample_stats"])
    steps = [x["sample_stats"]["step_size_bar"].values[0, -1] for x in (first, fit)]
    assert steps[0] == steps[1]
    assert len(np.unique(fit["posterior"]["tau"])) > 30


@pytest.mark.parametrize("name", ["own_warps", "upkeep"])
def test_nvrtc_compiles_it(monkeypatch, name):
    sources = programs.sources(job_of(schools(), monkeypatch), "own warps")
    assert "ppl_run_phases" in sources[name]
    compile_for_h100(sources[name], programs.INCLUDE_DIRS)
