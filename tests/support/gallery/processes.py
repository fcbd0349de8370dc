"""Gaussian processes."""

import numpy as np

from tests.support.gallery.registry import example


@example
def marginal_gp(pm, pt):
    rng = np.random.default_rng(50)
    X = np.linspace(0, 10, 20)[:, None]
    y = np.sin(X[:, 0]) + rng.normal(size=20) * 0.3
    with pm.Model() as model:
        ell, eta = pm.Gamma("ell", alpha=2, beta=1), pm.HalfCauchy("eta", beta=2)
        period = pm.Normal("period", 6, 0.2)
        seasonal = pm.gp.Marginal(
            cov_func=eta**2 * pm.gp.cov.Periodic(1, period, ell) * pm.gp.cov.Matern52(1, 20)
        )
        trend = pm.gp.Marginal(
            mean_func=pm.gp.mean.Constant(pm.Normal("c")),
            cov_func=0.3 * pm.gp.cov.RatQuad(1, ls=ell, alpha=2.0),
        )
        noise = pm.gp.cov.WhiteNoise(pm.HalfNormal("sigma", 1))
        (seasonal + trend).marginal_likelihood("y", X=X, y=y, sigma=noise, is_observed=True)
    return model


@example
def latent_gp(pm, pt):
    rng = np.random.default_rng(51)
    X = rng.uniform(0, 5, (12, 2))
    with pm.Model(coords={"site": range(12)}) as model:
        ell = pm.InverseGamma("ell", mu=1.0, sigma=0.5, shape=2)
        cov = pm.Exponential("eta", scale=1.0) ** 2 * pm.gp.cov.ExpQuad(input_dim=2, ls=ell)
        f = pm.gp.Latent(cov_func=cov).prior("f", X=X, dims="site")
        p = pm.Deterministic("p", pm.math.invlogit(f), dims="site")
        pm.Bernoulli("y", p=p, observed=rng.integers(0, 2, 12), dims="site")
    return model


@example
def hilbert_gp(pm, pt):
    rng = np.random.default_rng(52)
    x = np.linspace(0, 10, 40)
    m, c = pm.gp.hsgp_approx.approx_hsgp_hyperparams([0, 10], [2, 5], "matern52")
    with pm.Model() as model:
        X = pm.Data("X", x[:, None])
        ell, eta = pm.LogNormal("ell", 1, 0.3), pm.HalfNormal("eta")
        gp = pm.gp.HSGP(m=[m], c=c, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls=ell))
        phi, sqrt_psd = gp.prior_linearized(X=X)
        beta = pm.Normal("beta", size=gp.n_basis_vectors)
        cycle = pm.gp.HSGPPeriodic(m=4, scale=eta, cov_func=pm.gp.cov.Periodic(1, period=3, ls=1))
        f = pm.Deterministic("f", phi @ (beta * sqrt_psd) + cycle.prior("cycle", X=X))
        log_sd = pm.gp.HSGP(m=[5], L=[8.0], cov_func=0.2 * pm.gp.cov.ExpQuad(1, 3)).prior("g", X)
        y = np.sin(x) + rng.normal(size=40) * 0.4
        pm.Normal("y", f, pt.exp(log_sd), observed=y, shape=X.shape[0])
    return model


@example
def coregionalised_gp(pm, pt):
    rng = np.random.default_rng(53)
    X = np.column_stack([np.tile(np.linspace(0, 1, 7), 3), np.repeat(np.arange(3), 7)])
    with pm.Model() as model:
        kernel = pm.gp.cov.ExpQuad(input_dim=2, ls=pm.Gamma("ell", 2, 4), active_dims=[0])
        W = pm.Normal("W", 0, 1, shape=(3, 2), initval=rng.normal(size=(3, 2)))
        kappa = pm.Gamma("kappa", alpha=1.5, beta=1, shape=3)
        B = pm.Deterministic("B", pt.dot(W, W.T) + pt.diag(kappa))
        gp = pm.gp.Marginal(cov_func=kernel * pm.gp.cov.Coregion(2, B=B, active_dims=[1]))
        gp.marginal_likelihood("f", X, rng.normal(size=21), sigma=pm.HalfNormal("sigma", 1))
    return model


@example
def sparse_gp_by_hand(pm, pt):
    rng = np.random.default_rng(54)
    x = np.sort(rng.uniform(0, 10, 30))[:, None]
    xu = x[::6]
    with pm.Model() as model:
        cov = pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern32(1, pm.Gamma("ell", 4, 2))
        L = pt.linalg.cholesky(pm.gp.util.stabilize(cov(xu)))
        u = pm.Deterministic("u", L @ pm.Normal("v", shape=len(xu)))
        weights = pt.linalg.solve_triangular(
            L.T, pt.linalg.solve_triangular(L, u, lower=True), lower=False
        )
        y = np.cos(x).flatten() + rng.normal(size=30) * 0.3
        pm.Normal("y", cov(x, xu) @ weights, pm.HalfNormal("s"), observed=y)
    return model
