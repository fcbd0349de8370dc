"""Eight schools, centred or not, and its exact moments."""

import arviz as az
import numpy as np
from scipy import stats

import ppl as pm

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def schools(centred=True, errors=ERRORS):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, errors, observed=EFFECTS)
    return model


def exact_moments(errors):
    """Return the means and mean squares of mu, log tau and each theta, by quadrature."""
    mu, log_tau = np.meshgrid(np.linspace(-25, 30, 300), np.linspace(-14, 7, 400))
    mu, tau = mu.reshape(-1, 1), np.exp(log_tau.reshape(-1, 1))
    weight = stats.norm.pdf(EFFECTS, mu, np.hypot(tau, errors)).prod(1, keepdims=True)
    weight *= stats.norm.pdf(mu, 0, 5) * stats.halfcauchy.pdf(tau, scale=5) * tau
    variance = 1 / (tau**-2.0 + errors**-2.0)
    means = np.hstack([mu, np.log(tau), variance * (mu / tau**2 + EFFECTS / errors**2)])
    squares = means**2 + np.hstack([0 * mu, 0 * mu, variance])
    return [np.average(x, 0, weight[:, 0]) for x in (means, squares)]


def assert_mean(draws, expected):
    assert az.ess(draws) > draws.size / 20  # a stuck chain's error would excuse any mean
    assert abs(draws.mean() - expected) < 4 * az.mcse(draws)


def assert_exact(posterior, errors):
    columns = [posterior["mu"], np.log(posterior["tau"]), *np.moveaxis(posterior["theta"], 2, 0)]
    for draws, mean, square in zip(columns, *exact_moments(errors), strict=True):
        assert_mean(draws, mean)
        assert_mean(draws**2, square)


def assert_lp(posterior, statistics):
    mu, tau, theta = (posterior[k].values for k in ("mu", "tau", "theta"))
    density = stats.norm.logpdf(theta, mu[..., None], tau[..., None]).sum(-1)
    density += stats.norm.logpdf(EFFECTS, theta, ERRORS).sum(-1) + stats.norm.logpdf(mu, 0, 5)
    density += stats.halfcauchy.logpdf(tau, scale=5) + np.log(tau)
    np.testing.assert_allclose(statistics["lp"], density)
