"""Hierarchies, fitted with the default settings."""

import dataclasses

import arviz as az
import numpy as np
import pytest
from scipy import stats

import ppl as pm
import samplers
from samplers import threads
from samplers.errors import CheckpointError
from tests.support.fits import quick_fit
from tests.support.schools import ERRORS, assert_exact, assert_lp, assert_mean, schools
from tests.support.scripted import short_slices


def pooled(model, seeds, **options):
    """Return the posterior and the statistics of several fits, as if of one with more chains."""
    fits = [quick_fit(model, 1000, random_seed=seed, **options) for seed in range(seeds)]
    return [
        {
            k: np.concatenate([fit[group][k].values for fit in fits])
            for k in fits[0][group].data_vars
        }
        for group in ("posterior", "sample_stats")
    ]


@pytest.fixture
def runs(monkeypatch):
    """The job and the result of every call of the sampler."""
    seen, sample = [], samplers.sample

    def watched(job, **options):
        seen.append((job, sample(dataclasses.replace(job, keeps_states=True), **options)))
        return seen[-1][1]

    monkeypatch.setattr(samplers, "sample", watched)
    return seen


def recentred(run):
    return ["centring" in state.arrays for state in run[1].states]


def test_eight_schools():
    posterior, statistics = pooled(schools(), 10)
    assert_exact(posterior, ERRORS)
    _, by_hand = pooled(schools(centred=False), 10)
    assert statistics["diverging"].sum() <= 2 * by_hand["diverging"].sum()


def test_neals_funnel():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9)
    v = pooled(model, 10)[0]["v"]
    for level in (0.05, 0.95):
        error = az.mcse(v, method="quantile", prob=level)
        assert abs(np.quantile(v, level) - stats.norm.ppf(level, 0, 3)) < 4 * error < 0.3


def test_rich_and_poor_groups_beat_both_forms_by_hand():
    errors = np.array([40, 40, 0.5, 40, 0.5, 40, 40, 40])

    def efficiency(posterior, statistics):
        return min(az.ess(posterior[k]) for k in ("mu", "tau")) / statistics["n_steps"].sum()

    chosen = pooled(schools(errors=errors), 2)
    assert_exact(chosen[0], errors)
    for centred in (True, False):
        by_hand = pooled(schools(centred, errors), 2, reparameterize=False)
        assert efficiency(*chosen) > efficiency(*by_hand)


def test_rich_groups_written_non_centred_are_centred(runs):
    errors = ERRORS / 20
    model = schools(centred=False, errors=errors)
    posterior, statistics = pooled(model, 2)
    assert all(recentred(runs[0]))
    assert_exact(posterior, errors)
    _, as_written = pooled(model, 2, reparameterize=False)
    assert 2 * statistics["n_steps"].sum() < as_written["n_steps"].sum()


def test_hundreds_of_scalar_variables_keep_their_prior(runs):
    with pm.Model() as model:
        scale = pm.LogNormal("scale", 0, 1.5)
        for k in range(120):
            pm.Normal(f"x{k}", 0, scale)
    posterior, _ = pooled(model, 1, var_names=["scale", "x7"])
    assert all(recentred(runs[0]))
    assert_mean(np.log(posterior["scale"]) ** 2, 1.5**2)
    assert_mean((posterior["x7"] / posterior["scale"]) ** 2, 1)


def test_vectors_and_series_keep_their_prior():
    with pm.Model() as model:
        scale = pm.LogNormal("scale", 0, 1.5)
        pm.MvNormal("vectors", 0, scale**2 * np.array([[1, 0.8], [0.8, 1]]), shape=(3, 2))
        pm.GaussianRandomWalk("walk", 0, scale, init_dist=pm.Normal.dist(), steps=8)
    posterior, _ = pooled(model, 1)
    scale = posterior["scale"]
    assert_mean(np.log(scale), 0)
    assert_mean(np.log(scale) ** 2, 1.5**2)
    assert_mean(posterior["vectors"][:, :, 0].prod(-1) / scale**2, 0.8)
    assert_mean(((posterior["walk"][..., -1] - posterior["walk"][..., 0]) / scale) ** 2, 8)


def test_beside_labels_that_are_summed_out(runs):
    with pm.Model() as model:
        x = pm.Normal("x", 0, pm.LogNormal("scale", 0, 1), shape=5)
        pm.Potential("tilt", pm.Bernoulli("label", pm.math.sigmoid(x[0])) * 0.0)
    posterior, _ = pooled(model, 1)
    assert all(recentred(runs[0]))
    assert_mean(np.log(posterior["scale"]) ** 2, 1)
    chance = 1 / (1 + np.exp(-posterior["x"][..., 0]))
    assert_mean((posterior["label"] - chance) * chance, 0)


def test_results_and_states_are_in_the_models_coordinates(runs):
    model = schools()
    fit = quick_fit(model, discard_tuned_samples=False, tune=150)
    assert all(recentred(runs[0]))
    for prefix in ("", "warmup_"):
        assert_lp(fit[f"{prefix}posterior"], fit[f"{prefix}sample_stats"])
    last = fit["posterior"]["theta"].values[0, -1]
    np.testing.assert_array_equal(runs[0][1].states[0].arrays["position"][2:], last)


def test_weights_are_frozen_before_sampling(runs):
    model = schools()
    for draws in (1, 300):
        quick_fit(model, draws)
    short, long = ([state.arrays["centring"] for state in result.states] for _, result in runs)
    np.testing.assert_array_equal(short, long)


def test_what_needs_nothing_gets_nothing(runs):
    with pm.Model():
        pm.Normal("y", pm.Normal("x", shape=3), observed=[1, 2, 3])
        quick_fit()
    quick_fit(schools(), reparameterize=False)
    assert [job.centring for job, _ in runs] == [None, None]

    model = schools(errors=ERRORS / 100)
    fits = [quick_fit(model, reparameterize=choice)["posterior"] for choice in (True, False)]
    assert runs[2][0].centring is not None
    assert fits[0].equals(fits[1])
    quick_fit(schools(centred=False))
    assert runs[4][0].centring is not None and not any(recentred(runs[4]))


def test_the_same_bits_however_it_is_run(runs, tmp_path, monkeypatch):
    model, options = schools(), {"draws": 20, "tune": 100, "chains": 2}

    def assert_same(**how):
        fit = quick_fit(model, **options, **how)
        assert fit["posterior"].equals(expected["posterior"])
        assert fit["sample_stats"]["lp"].equals(expected["sample_stats"]["lp"])

    expected = quick_fit(model, **options, cores=1)
    assert all(recentred(runs[0]))
    assert_same(cores=2)
    assert_same(executor="processes", cores=2)
    quick_fit(model, **options | {"draws": 5}, checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="`reparameterize` differs"):
        quick_fit(model, **options, checkpoint=tmp_path, reparameterize=False)
    with short_slices(1):
        assert_same(checkpoint=tmp_path)

    job, result = runs[0]
    loaded, states = samplers.LoadedJob(job), job.initial_states()
    while not states[0].is_finished(job.settings):
        states = [piece.state for piece in loaded.advance(states, transitions=1)]
    np.testing.assert_equal(states[1].arrays, result.states[1].arrays)

    monkeypatch.setattr(threads, "team_size", lambda *_: 2)
    assert_same(cores=2)
