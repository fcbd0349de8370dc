"""Interventions, mediation and instruments."""

import numpy as np
import pandas as pd

from tests.support.gallery.registry import example


@example
def intervene_then_observe(pm, pt):
    rng = np.random.default_rng(60)
    df = pd.DataFrame({"c": rng.normal(size=30), "z": rng.integers(0, 2, 30)})
    df["y"] = df.c + df.z + rng.normal(size=30)
    with pm.Model(coords={"i": df.index}) as generative:
        b_cz, b_cy, b_zy = (pm.Normal(name) for name in ("b_cz", "b_cy", "b_zy"))
        sigma = pm.HalfNormal("sigma")
        c = pm.Normal("c", mu=0, sigma=1, dims="i")
        z = pm.Bernoulli("z", p=pm.invlogit(b_cz * c), dims="i")
        pm.Normal("y", pm.Deterministic("mu", b_zy * z + b_cy * c, dims="i"), sigma, dims="i")
    fixed = pm.do(generative, {"sigma": 0.9})
    return pm.observe(fixed, {"c": df["c"], "z": df["z"].values, "y": df["y"]})


@example
def mediation(pm, pt):
    rng = np.random.default_rng(61)
    x = rng.normal(size=30)
    m = 0.5 * x + rng.normal(size=30)
    y = 0.6 * m + 0.3 * x + rng.normal(size=30)
    with pm.Model() as model:
        x = pm.Data("x", x, dims="obs_id")
        a, b, direct = pm.Normal("a", 0, 1), pm.Normal("b", 0, 1), pm.Normal("direct", 0, 1)
        sigma = pm.HalfCauchy("sigma", 1, shape=2)
        sigma_m, sigma_y = sigma
        m = pm.Normal("m", mu=a * x, sigma=sigma_m, observed=m, dims="obs_id")
        pm.Normal("y", mu=b * m + direct * x, sigma=sigma_y, observed=y, dims="obs_id")
        pm.Deterministic("indirect effect", a * b)
    return model


@example
def instrumental_variable(pm, pt):
    rng = np.random.default_rng(62)
    df = pd.DataFrame(rng.normal(size=(30, 3)), columns=["z", "t", "y"])
    with pm.Model() as model:
        first, second = pm.Normal("first", shape=2), pm.Normal("second", shape=2)
        rho, sd = pm.Uniform("rho", -1, 1), pm.HalfNormal("sd", shape=2)
        off = rho * sd.prod()
        cov = pt.stacklists([[sd[0] ** 2, off], [off, sd[1] ** 2]])
        mu = pt.stack((first[0] + first[1] * df.z, second[0] + second[1] * df.t), axis=1)
        pm.MvNormal("joint", mu=mu, cov=cov, observed=df[["t", "y"]], shape=(len(df), 2))
    return model


@example
def synthetic_control(pm, pt):
    rng = np.random.default_rng(63)
    donors = pd.DataFrame(rng.normal(5, 1, (24, 4)), columns=list("abcd"))
    treated = donors @ [0.5, 0.3, 0.2, 0] + rng.normal(size=24) * 0.2
    with pm.Model() as model:
        model.add_coords({"coeffs": donors.columns, "obs_ind": donors.index})
        X = pm.Data("X", donors, dims=["obs_ind", "coeffs"])
        y = pm.Data("y", treated, dims="obs_ind")
        beta = pm.Dirichlet("beta", a=np.ones(X.shape[1].eval()), dims="coeffs")
        mu = pm.Deterministic("mu", pm.math.dot(X, beta), dims="obs_ind")
        pm.Normal("y_hat", mu, pm.HalfNormal("sigma", 1), observed=y, dims="obs_ind")
    return model
