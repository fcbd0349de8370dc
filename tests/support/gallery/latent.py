"""Mixtures, factors and missing values."""

import numpy as np
import pandas as pd

from tests.support.gallery.registry import example


@example
def gaussian_mixture(pm, pt):
    rng = np.random.default_rng(30)
    x = rng.normal(rng.choice([-4, 0, 4], 60), 1)
    with pm.Model(coords={"cluster": range(3)}) as model:
        mu = pm.Normal(
            "μ",
            mu=0,
            sigma=5,
            transform=pm.distributions.transforms.ordered,
            initval=[-4, 0, 4],
            dims="cluster",
        )
        sigma = pm.HalfNormal("σ", sigma=1, dims="cluster")
        weights = pm.Dirichlet("w", np.ones(3), dims="cluster")
        pm.NormalMixture("x", w=weights, mu=mu, sigma=sigma, observed=x)
    return model


@example
def dirichlet_process(pm, pt):
    rng = np.random.default_rng(31)
    counts = rng.poisson(rng.choice([3, 15], 40))
    K = 5

    def stick_breaking(beta):
        remaining = pt.concatenate([[1], pt.extra_ops.cumprod(1 - beta)[:-1]])
        w = beta * remaining
        return w / w.sum()

    with pm.Model(coords={"component": np.arange(K), "obs_id": np.arange(40)}) as model:
        alpha = pm.Gamma("alpha", 1.0, 1.0)
        beta = pm.Beta("beta", 1, alpha, dims="component")
        w = pm.Deterministic("w", stick_breaking(beta), dims="component")
        mu = pm.Gamma("mu", mu=10, sigma=8, dims="component")
        pm.Mixture("obs", w, pm.Poisson.dist(mu), observed=counts, dims="obs_id")
    return model


@example
def regression_with_outliers(pm, pt):
    rng = np.random.default_rng(32)
    x = rng.normal(size=30)
    y = x + rng.normal(size=30) * np.where(rng.random(30) < 0.2, 4, 0.3)
    with pm.Model() as model:
        b, frac = pm.Normal("b", 0, 2), pm.Uniform("frac", lower=0.0, upper=0.5)
        sigma = pm.TruncatedNormal("sigma", mu=0.5, sigma=1, lower=0)
        parts = [pm.Normal.dist(b * x, sigma), pm.StudentT.dist(nu=3, mu=0, sigma=4, shape=30)]
        pm.Mixture("y", w=[1 - frac, frac], comp_dists=parts, observed=y)
        logs = pt.stack(
            [pt.log1p(-frac) + pm.logp(parts[0], y), pt.log(frac) + pm.logp(parts[1], y)]
        )
        pm.Deterministic("p_outlier", pt.exp(logs[1] - pm.math.logsumexp(logs, axis=0)))
    return model


@example
def factor_analysis(pm, pt):
    rng = np.random.default_rng(33)
    d, k, n = 5, 2, 25
    Y = rng.normal(size=(d, k)) @ rng.normal(size=(k, n)) + 0.5 * rng.normal(size=(d, n))
    with pm.Model(coords={"latent": np.arange(k), "column": np.arange(d)}) as model:
        z = pm.HalfNormal("W_z", 1.0, dims="latent")
        below = pm.Normal("W_b", 0.0, 1.0, shape=(d * k - k * (k + 1) // 2,))
        L = pt.zeros((d, k), dtype=below.dtype)
        L = pt.set_subtensor(L[np.tril_indices(d, -1, k)], below)
        L = L[pt.arange(k), pt.arange(k)].set(1)
        W = pm.Deterministic("W", L @ pt.diag(pt.cumsum(z)), dims=("column", "latent"))
        noise = pm.HalfNormal("noise", 1.0)
        cov = W @ W.T + noise**2 * pt.eye(W.shape[0])
        pm.MvNormal("X", mu=pt.zeros(W.type.shape[0] or d), cov=cov, observed=Y.T)
    return model


@example
def confirmatory_factors(pm, pt):
    rng = np.random.default_rng(34)
    df = pd.DataFrame(rng.normal(size=(12, 4)), columns=["a1", "a2", "b1", "b2"])
    coords = {"obs": list(range(12)), "pair": [1, 2], "latent": ["A", "B"], "item": df.columns}
    with pm.Model(coords=coords) as model:
        loadings = []
        for name in "AB":
            raw = pm.Normal(f"raw_{name}", 1, 1, dims=("pair"))
            loadings.append(pm.Deterministic(name, pt.set_subtensor(raw[0], 1), dims=("pair")))
        sd_dist = pm.Exponential.dist(1.0, shape=2)
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=sd_dist, compute_corr=True)
        ksi = pm.MvNormal("ksi", 0, chol=chol, dims=("obs", "latent"))
        tau = pm.Normal("tau", 0, 2, dims="item")
        means = [tau[2 * f + j] + ksi[:, f] * loadings[f][j] for f in (0, 1) for j in (0, 1)]
        psi = pm.InverseGamma("psi", 5, 10, dims="item")
        pm.Normal("likelihood", pm.math.stack(means).T, psi, observed=df.values)
    return model


@example
def missing_predictor(pm, pt):
    rng = np.random.default_rng(35)
    df = pd.DataFrame({"x": rng.normal(size=25), "dose": rng.gamma(3, 1, 25)})
    df["y"] = df.x + 0.3 * df.dose + rng.normal(size=25)
    df.loc[[2, 7, 11], "x"] = np.nan
    dose = np.ma.masked_greater(df.dose.values, 4.5)
    with pm.Model(coords={"row": df.index}) as model:
        x = pm.Normal("x", pm.Normal("x_mu", 0, 1), 1, observed=df["x"], dims="row")
        d = pm.Gamma("dose", 3, pm.HalfNormal("rate", 2), observed=dose)
        b = pm.Normal("b", 0, 1, size=2)
        pm.Normal("y", b[0] * x + b[1] * d, pm.HalfNormal("s"), observed=df.y, dims="row")
    return model


@example
def missing_multivariate(pm, pt):
    rng = np.random.default_rng(36)
    data = rng.normal(size=(12, 3)) + rng.normal(size=(12, 1))
    data[[1, 4, 4, 9], [0, 1, 2, 2]] = np.nan
    with pm.Model() as model:
        mus = pm.Normal("mus", 0, 1, size=3)
        chol, _, _ = pm.LKJCholeskyCov("cov", n=3, eta=1.0, sd_dist=pm.Exponential.dist(1))
        unknown = pm.Uniform("unknown", -5, 5, shape=(np.isnan(data).sum(),))
        filled = pt.set_subtensor(pt.as_tensor(data)[np.isnan(data)], unknown)
        pm.Potential("x_logp", pm.logp(rv=pm.MvNormal.dist(mus, chol=chol), value=filled))
    return model
