"""Normal models whose variance has the prior InverseGamma(2, 2), and scales all else.

Their observations are a Student's t vector, whose scale matrix gives every closed form.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import ppl


@dataclass
class Conjugate:
    model: ppl.Model
    y: np.ndarray
    """What was seen, flat."""
    scale: np.ndarray

    def logp(self, rows=slice(None)):
        return stats.multivariate_t(None, self.scale[rows][:, rows], df=4).logpdf(self.y[rows])

    def held_out(self, labels):
        """Return each row's log density, given the rows with other labels."""
        labels, found = np.ravel(labels), np.empty(len(self.y))
        for label in set(labels):
            out, kept = labels == label, labels != label
            across = self.scale[kept][:, out]
            solved = np.linalg.solve(self.scale[kept][:, kept], np.c_[self.y[kept], across])
            nu, squares = 4 + kept.sum(), 4 + self.y[kept] @ solved[:, 0]
            variances = (
                (self.scale.diagonal()[out] - (across * solved[:, 1:]).sum(0)) * squares / nu
            )
            found[out] = stats.t.logpdf(self.y[out], nu, solved[:, 0] @ across, np.sqrt(variances))
        return found

    def forecasts(self, first, horizon=1):
        times = range(first, len(self.y) - horizon + 1)
        return np.array([self.logp(slice(t + horizon)) - self.logp(slice(t)) for t in times])


def _sd():
    return ppl.math.sqrt(ppl.InverseGamma("variance", 2, 2))


def regression(rows=40, columns=3, outlier=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = rng.normal(X @ rng.normal(size=columns))
    y[3] += outlier
    with ppl.Model(coords={"row": np.arange(rows) + 100}) as model:
        sd = _sd()
        mean = ppl.Data("X", X) @ ppl.Normal("slopes", 0, 3 * sd, shape=columns)
        ppl.Normal("y", mean, sd, observed=y, dims="row")
    return Conjugate(model, y, np.eye(rows) + 9 * X @ X.T)


def hierarchy(groups=10, size=8):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(groups), size)
    y = rng.normal(rng.normal(0, 3, groups)[group])
    with ppl.Model(coords={"school": [f"s{k}" for k in range(groups)]}) as model:
        sd = _sd()
        effects = ppl.Normal("effects", ppl.Normal("mean", 0, sd), 3 * sd, dims="school")
        ppl.Normal("y", effects[ppl.Data("index", group)], sd, observed=y)
    return Conjugate(model, y, np.eye(len(y)) + 1 + 9 * (group[:, None] == group))


def _noisy_walk(times):
    rng, sums = np.random.default_rng(0), np.tri(times)
    return rng.normal(rng.normal(size=times).cumsum()), np.eye(times) + sums @ sums.T


def latent_walk(times=24):
    y, scale = _noisy_walk(times)
    y[4] = np.nan
    with ppl.Model() as model:
        sd = _sd()
        ppl.Normal("y", ppl.Normal("steps", 0, sd, shape=times).cumsum(), sd, observed=y)
    seen = ~np.isnan(y)
    return Conjugate(model, y[seen], scale[seen][:, seen])


def state_space(times=24):
    y, scale = _noisy_walk(times)
    with ppl.Model() as model:
        v = ppl.InverseGamma("variance", 2, 2)
        system = {"transition": 1, "design": 1, "state_cov": v, "initial_cov": v, "obs_cov": v}
        ppl.LinearGaussianStateSpace("y", **system, initial_mean=0, observed=y)
    return Conjugate(model, y, scale)


def process(times=24):
    y, scale = _noisy_walk(times)
    with ppl.Model() as model:
        ppl.MvNormal("y", 0, ppl.InverseGamma("variance", 2, 2) * scale, observed=y)
    return Conjugate(model, y, scale)


def autoregression(times=24):
    root = np.linalg.inv(np.eye(times) - 0.5 * np.eye(times, k=-1))
    y = root @ np.random.default_rng(0).normal(size=times)
    with ppl.Model() as model:
        sd = _sd()
        ppl.AR("y", [0.5], sd, init_dist=ppl.Normal.dist(0, sd), observed=y)
    return Conjugate(model, y, root @ root.T)


def matrix_and_vector():
    y = np.random.default_rng(0).normal(size=30)
    y[6] = np.nan
    with ppl.Model() as model:
        sd = _sd()
        mean = ppl.Normal("mean", 0, sd)
        ppl.Normal("z", mean, sd, observed=y[24:])
        ppl.Normal("y", mean, sd, observed=y[:24].reshape(6, 4))
    return Conjugate(model, np.delete(y, 6), np.eye(29) + 1)


def fit_of(model, seed=1, **options):
    options = {"quiet": True, "compute_convergence_checks": False} | options
    return ppl.sample(model=model, random_seed=seed, **options)
