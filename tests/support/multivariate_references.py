"""Example arguments, and textbook densities built on SciPy, for the table of composite families."""

import numpy as np
from scipy import special, stats

from tests.support.paths import enumerated

MU = np.array([0.5, -1.0, 2.0])
COV = np.array([[2.0, 0.6, -0.4], [0.6, 1.0, 0.3], [-0.4, 0.3, 1.5]])
CHOL = np.linalg.cholesky(COV)
SMALL = np.array([[1.5, -0.5], [-0.5, 0.8]])
INDEFINITE = COV - 1.2 * np.eye(3)
VECTORS = np.random.default_rng(0).normal(size=(5, 3))
SERIES = np.random.default_rng(1).normal(size=(2, 7))
GRAPH = np.array([[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]])
AREAS = np.array([0.3, -0.8, 1.1, -0.599])

normal = stats.norm.logpdf


def mvn(x, mu, cov):
    return stats.multivariate_normal(np.broadcast_to(mu, len(cov)), cov).logpdf(x)


def lkj(factor, eta):
    """The rows of the factor are independent: each is a point on a half sphere."""
    total = 0
    for k in range(1, len(factor)):
        square = 1 - factor[k, k] ** 2
        total += stats.beta(k / 2, eta + (len(factor) - 1 - k) / 2).logpdf(square)
        total += special.gammaln(k / 2) - k / 2 * np.log(np.pi) - (k / 2 - 1) * np.log(square)
    return total


def lkj_cov(packed, eta, scale):
    factor = np.zeros((3, 3))
    factor[np.tril_indices(3)] = packed
    stds = np.linalg.norm(factor, axis=1)
    unit = factor / stds[:, None]
    jacobian = np.log(np.diag(unit) / stds ** np.arange(3)).sum()
    return lkj(unit, eta) + stats.halfnorm(0, scale).logpdf(stds).sum() + jacobian


def sticks(w, alpha):
    left = 1 - np.r_[0, np.cumsum(w[:-2])]
    return (stats.beta(1, alpha).logpdf(w[:-1] / left) - np.log(left)).sum()


def car_precision(alpha, tau, W=GRAPH):
    return tau * (np.diag(W.sum(0)) - alpha * W)


def car(x, mu, alpha, tau, W=GRAPH):
    left_out = 0.5 * np.log(W.sum(0) / (2 * np.pi)).sum()
    return mvn(x, mu, np.linalg.inv(car_precision(alpha, tau, W))) - left_out


def ordinal(eta, cutpoints):
    return np.diff(special.expit(cutpoints - eta), prepend=0, append=1)


def multinomial_moments(n, p, inflation=1):
    return n * p, inflation * n * (np.diag(p) - np.outer(p, p))


def mix(w, *logs):
    return special.logsumexp(np.stack(logs, -1), b=w, axis=-1)


def inflated(x, psi, rest):
    return np.log((1 - psi) * (x == 0) + psi * rest.pmf(x))


def hurdle(x, psi, rest):
    above = rest.logpmf(x) - rest.logsf(0) if x.dtype.kind == "i" else rest.logpdf(x)
    return np.where(x == 0, np.log1p(-psi), np.log(psi) + above)


def nbinom(mu, alpha):
    return stats.nbinom(alpha, alpha / (mu + alpha))


def ar2(x, rho, sigma, start):
    mean = rho[..., :1] + rho[..., 1:2] * x[..., 1:-1] + rho[..., 2:] * x[..., :-2]
    return normal(x[..., :2], start).sum(-1) + normal(x[..., 2:], mean, sigma).sum(-1)


def hidden_markov(x, logit_P, mu):
    start = np.log(np.linalg.matrix_power(special.softmax(logit_P, -1), 200)[0])
    scores = stats.norm(mu).logpdf(x[..., None])
    return np.array([enumerated(start, logit_P[None], own)[0] for own in scores])


def garch(x, omega, alpha_1, beta_1, initial_vol):
    variances = [np.broadcast_to(initial_vol**2, x.shape[:-1])]
    for time in range(x.shape[-1] - 1):
        variances.append(omega + alpha_1 * x[..., time] ** 2 + beta_1 * variances[-1])
    return normal(x, 0, np.sqrt(np.stack(variances, -1))).sum(-1)


def mean_reversion(x, rate, scale):
    return -rate * x, scale * (1 + 0.1 * x * x) ** 0.5


def euler(x, rate, scale):
    drift, diffusion = mean_reversion(x[..., :-1], rate[..., None], scale)
    steps = normal(np.diff(x), 0.25 * drift, 0.5 * diffusion)
    return normal(x[..., 0], 1) + steps.sum(-1)
