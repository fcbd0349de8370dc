"""`sample(device="cuda")` as a user meets it."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.cli import probes
from samplers.cuda import engine

OPTIONS = {"chains": 2, "random_seed": 1, "quiet": True, "compute_convergence_checks": False}


def test_the_doctor_samples_a_known_posterior(device, capsys):
    probes.gpu()
    assert "sampled a known posterior correctly" in capsys.readouterr().out


def regression(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    y = rng.uniform(size=rows) < 1 / (1 + np.exp(-x @ [1, -0.5, 0]))
    with ppl.Model() as model:
        slopes = ppl.Normal("slopes", 0, 2, shape=3)
        ppl.Deterministic("odds", ppl.math.exp(slopes))
        ppl.Bernoulli("y", logit_p=x @ slopes, observed=y)
    return model


def test_big_data_shares_the_grid_and_agrees_with_the_cpu(device, monkeypatch):
    graphs = []
    monkeypatch.setattr(engine, "Graph", lambda x, new=engine.Graph: graphs.append(x) or new(x))
    with regression(8000):
        on_gpu = ppl.sample(150, tune=60, device=device, **OPTIONS).posterior
        on_cpu = ppl.sample(2000, **OPTIONS).posterior["slopes"].values
    assert graphs
    slopes = on_gpu["slopes"].values
    np.testing.assert_allclose(on_gpu["odds"].values, np.exp(slopes), rtol=1e-13)
    z = (slopes - on_cpu.mean((0, 1))) / on_cpu.std((0, 1))
    # Five standard errors, were only half the draws effective.
    assert np.abs(z.mean((0, 1))).max() < 5 / 150**0.5
    assert abs(z.var() - 1) < 5 * (2 / 450) ** 0.5


def test_summed_unknowns_are_drawn_and_steps_are_refused(device):
    y = np.array([0.2, 2.9, 3.4, -0.5, 1.6])

    def labelled(height):
        with ppl.Model() as model:
            mu = height() * ppl.Bernoulli("z", 0.3, shape=5)
            ppl.Normal("y", mu, 0.5 + ppl.HalfNormal("sigma", 2), observed=y)
        return model

    with pytest.raises(NotImplementedError, match=r"\['k'\] need Gibbs or Metropolis"):
        ppl.sample(model=labelled(lambda: ppl.Geometric("k", 0.4)), device=device)
    with labelled(lambda: 3.0):
        options = OPTIONS | {"device": device, "tune": 30, "discard_tuned_samples": False}
        fit, short = ppl.sample(100, **options), ppl.sample(40, **options)
    for group in (fit.warmup_posterior, fit.posterior):
        sigma = 0.5 + group["sigma"].values[..., None]
        on, off = 0.3 * stats.norm.pdf(y, 3, sigma), 0.7 * stats.norm.pdf(y, 0, sigma)
        chances = on / (on + off)
        errors = (group["z"].values - chances).sum((0, 1))
        assert (errors**2 < 4.5**2 * (chances * (1 - chances)).sum((0, 1)) + 1).all()
    for name in ("sigma", "z"):
        np.testing.assert_array_equal(short.posterior[name], fit.posterior[name][:, :40])


def test_a_checkpoint_resumes_to_the_same_bits_or_on_the_cpu(device, tmp_path):
    with regression(50):
        whole = ppl.sample(40, tune=50, device=device, **OPTIONS).posterior["slopes"].values
        ppl.sample(15, tune=50, device=device, checkpoint=tmp_path, **OPTIONS)
        resumed = ppl.sample(30, tune=50, device=device, checkpoint=tmp_path, **OPTIONS)
        np.testing.assert_array_equal(resumed.posterior["slopes"].values, whole[:, :30])
        with pytest.warns(UserWarning, match="device .* with NVRTC .* is now cpu"):
            moved = ppl.sample(40, tune=50, checkpoint=tmp_path, **OPTIONS)
    np.testing.assert_array_equal(moved.posterior["slopes"].values[:, :30], whole[:, :30])
    assert moved.posterior.sizes["draw"] == 40


def test_a_run_that_target_ess_extends_has_the_bits_of_a_long_one(device):
    with regression(50):
        extended = ppl.sample(100, tune=50, target_ess=250, device=device, **OPTIONS).posterior
        whole = ppl.sample(extended.sizes["draw"], tune=50, device=device, **OPTIONS).posterior
    assert extended.sizes["draw"] > 100
    np.testing.assert_array_equal(extended["slopes"], whole["slopes"])


def test_a_start_is_found_for_a_gpu_too(device):
    with ppl.Model():
        ppl.Poisson("y", ppl.math.exp(2000 * ppl.Normal("slope", 0.5, 1)), observed=100)
        slope = ppl.sample(50, tune=100, device=device, **OPTIONS).posterior["slope"].values
    np.testing.assert_allclose(np.exp(2000 * slope).mean(axis=1), 100, atol=7)
