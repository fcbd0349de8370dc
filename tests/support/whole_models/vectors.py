"""Distributions of vectors and matrices, each written for ppl and as draws in NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import ppl as pm

LENGTH = 3
_FACTOR = np.linalg.cholesky([[1.0, 0.6, -0.3], [0.6, 1.0, 0.1], [-0.3, 0.1, 0.5]])
_UNEVEN = np.array([0.8, 1.0, 1.5])


@dataclass(repr=False)
class Vectors:
    family: Any
    keywords: Any
    numpy: Any
    """From a generator, and `m` and `s` with a last axis of 1, to draws."""
    event: tuple = (LENGTH,)
    takes_transforms: bool = True
    has_mass = False

    def define(self, name, m, s, **options):
        return self.family(name, **self.keywords(m, s), **options)

    def draw(self, rng, m, s):
        return self.numpy(rng, m[..., None], s[..., None])

    def __repr__(self):
        return self.family.__name__


def _noise(rng, like):
    return rng.normal(size=(*like.shape[:-1], LENGTH))


def _weights(x):
    return x / x.sum(-1, keepdims=True)


def _zero_sum(rng, m, s):
    x = s * _noise(rng, m)
    return x - x.mean(-1, keepdims=True)


def _student(rng, m, s):
    return m + s * (_noise(rng, m) @ _FACTOR.T) / np.sqrt(rng.chisquare(6, m.shape) / 6)


def _walk(rng, m, s):
    first = rng.normal(size=m.shape)
    return np.concatenate([first, m + s * _noise(rng, m)[..., 1:]], -1).cumsum(-1)


def _autoregression(rng, m, s):
    x = [rng.normal(size=m.shape)]
    for _ in range(LENGTH - 1):
        x.append(np.tanh(m) * x[-1] + rng.normal(0, s))
    return np.concatenate(x, -1)


def _sticks(rng, m, s):
    a, b = rng.beta(1, 1 + s), rng.beta(1, 1 + s)
    return np.concatenate([a, (1 - a) * b, (1 - a) * (1 - b)], -1)


def _correlation_factors(rng, eta):
    """By the C-vine of Lewandowski, Kurowicka and Joe, where ppl uses a Wishart matrix."""
    a, b, c = [2 * rng.beta(eta + more, eta + more) - 1 for more in (0.5, 0.5, 0.0)]
    rest, zero = np.sqrt(1 - b**2), 0 * a
    rows = [[1 + zero, zero, zero], [a, np.sqrt(1 - a**2), zero]]
    rows.append([b, c * rest, rest * np.sqrt(1 - c**2)])
    return np.stack([np.concatenate(row, -1) for row in rows], -2)


def _covariance(sd_dist, numpy):
    def draw(rng, m, s):
        stds = numpy(rng, np.repeat(s, LENGTH, -1))
        factors = stds[..., None] * _correlation_factors(rng, 1 + np.exp(m))
        return factors[(..., *np.tril_indices(LENGTH))]

    def keywords(m, s):
        return {"n": LENGTH, "eta": 1 + np.exp(m), "sd_dist": sd_dist(s), "compute_corr": False}

    return Vectors(pm.LKJCholeskyCov, keywords, draw, (6,), False)


def _wishart(rng, m, s):
    rows = rng.normal(size=(*m.shape[:-1], 5, LENGTH)) @ _FACTOR.T
    return s[..., None] * (np.swapaxes(rows, -1, -2) @ rows)


VECTORS = [
    Vectors(
        pm.MvNormal,
        lambda m, s: {"mu": m * np.ones(LENGTH), "chol": s * _FACTOR},
        lambda rng, m, s: m + s * (_noise(rng, m) @ _FACTOR.T),
    ),
    Vectors(
        pm.MvStudentT,
        lambda m, s: {"nu": 6, "mu": m * np.ones(LENGTH), "scale": s**2 * (_FACTOR @ _FACTOR.T)},
        _student,
    ),
    Vectors(
        pm.Dirichlet,
        lambda m, s: {"a": (1 + s) * _UNEVEN},
        lambda rng, m, s: _weights(rng.gamma((1 + s) * _UNEVEN)),
    ),
    Vectors(pm.ZeroSumNormal, lambda m, s: {"sigma": s}, _zero_sum),
    Vectors(pm.StickBreakingWeights, lambda m, s: {"alpha": 1 + s, "K": LENGTH - 1}, _sticks),
    Vectors(
        pm.GaussianRandomWalk,
        lambda m, s: {"mu": m, "sigma": s, "init_dist": pm.Normal.dist()},
        _walk,
    ),
    Vectors(
        pm.AR,
        lambda m, s: {"rho": np.tanh(m) * np.ones(1), "sigma": s, "init_dist": pm.Normal.dist()},
        _autoregression,
    ),
    Vectors(
        pm.LKJCorr,
        lambda m, s: {"n": LENGTH, "eta": 0.5 + s},
        lambda rng, m, s: _correlation_factors(rng, 0.5 + s),
        (LENGTH, LENGTH),
        False,
    ),
    Vectors(
        pm.Wishart,
        lambda m, s: {"nu": 5, "V": s * (_FACTOR @ _FACTOR.T)},
        _wishart,
        (LENGTH, LENGTH),
        False,
    ),
    _covariance(lambda s: pm.Exponential.dist(scale=s), lambda rng, s: rng.exponential(s)),
    _covariance(lambda s: pm.Uniform.dist(s, 5 + s), lambda rng, s: rng.uniform(s, 5 + s)),
]
