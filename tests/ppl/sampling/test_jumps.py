"""Densities that jump, where no step size raises the acceptance."""

import numpy as np
from scipy import special

import ppl as pm
from tests.support.fits import quick_fit


def test_a_step_in_each_coordinate():
    with pm.Model():
        pm.Potential("step", pm.math.switch(pm.Normal("x", shape=5) > 0, 0, -2.0))
        fit = quick_fit(draws=1000)
    assert fit["sample_stats"]["n_steps"].mean() < 300
    above = (fit["posterior"]["x"].values > 0).mean(axis=(1, 2))
    np.testing.assert_allclose(above, special.expit(2), atol=0.04)


def test_a_continuous_change_point():
    days = np.arange(80)
    counts = np.random.default_rng(0).poisson(np.where(days < 30, 4, 1))
    with pm.Model():
        change, rates = pm.Uniform("change", 0, 79), pm.Exponential("rates", 1, shape=2)
        pm.Poisson("counts", pm.math.switch(days < change, *rates), observed=counts)
        found = quick_fit(draws=1000)["posterior"]["change"].values
    early, lengths = counts.cumsum()[:-1], days[1:]
    logs = sum(
        special.gammaln(total + 1) - (total + 1) * np.log(length + 1)
        for total, length in [(early, lengths), (counts.sum() - early, 80 - lengths)]
    )
    shares = np.histogram(found, days)[0] / found.size
    np.testing.assert_allclose(shares, special.softmax(logs), atol=0.05)
