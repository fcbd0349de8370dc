"""Generalised linear models, splines, survival and a small network."""

import numpy as np
import pandas as pd
from scipy import interpolate, stats

from tests.support.gallery.registry import backend, example, submodule


@example
def robust_regression(pm, pt):
    rng = np.random.default_rng(1)
    df = pd.DataFrame({"x": np.linspace(0, 1, 40)}, index=[f"p{i}" for i in range(40)])
    df["y"] = 1 + 2 * df.x + rng.standard_t(3, 40) * 0.3
    with pm.Model(coords={"coefs": ["intercept", "slope"], "id": df.index}) as model:
        x = pm.Data("x", df["x"], dims="id")
        beta = pm.Normal("beta", mu=0, sigma=10, dims="coefs")
        nu = pm.InverseGamma("nu", alpha=3, beta=10)
        sigma = pm.HalfCauchy("sigma", beta=2, initval=1.0)
        mu = pm.Deterministic("mu", beta[0] + beta[1] * x, dims="id")
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=df.y, dims="id", shape=mu.shape)
    return model


@example
def negative_binomial_regression(pm, pt):
    rng = np.random.default_rng(2)
    df = pd.DataFrame({"alcohol": rng.random(60) < 0.5, "nomeds": rng.random(60) < 0.4})
    df["days"] = rng.integers(1, 5, 60)
    df["n"] = rng.poisson(df.days * np.exp(0.3 + 0.5 * df.alcohol + df.nomeds))
    with pm.Model(coords={"regressor": ["nomeds", "alcohol", "both"], "obs": df.index}) as model:
        a = pm.Normal("intercept", mu=0, sigma=5)
        b = pm.Normal("slopes", mu=0, sigma=1, dims="regressor")
        alpha = pm.Exponential("alpha", 0.5)
        M = pm.Data("M", df.nomeds.to_numpy(), dims="obs")
        A = pm.Data("A", df.alcohol.to_numpy(), dims="obs")
        rate = pm.math.exp(a + b[0] * M + b[1] * A + b[2] * M * A + np.log(df.days.values))
        pm.NegativeBinomial("y", mu=rate, alpha=alpha, observed=df["n"], dims="obs")
    return model


@example
def horseshoe(pm, pt):
    rng = np.random.default_rng(3)
    X = pd.DataFrame(rng.normal(size=(50, 6)), columns=list("abcdef"))
    y = 2 * X["a"] - X["d"] + rng.normal(size=50)
    N, D = X.shape
    with pm.Model(coords={"predictors": X.columns.values}) as model:
        sigma = pm.HalfNormal("sigma", 5)
        tau = pm.HalfStudentT("tau", 2, 2 / (D - 2) * sigma / np.sqrt(N))
        lam = pm.HalfStudentT("lam", 5, dims="predictors")
        c2 = pm.InverseGamma("c2", 1, 1)
        z = pm.Normal("z", 0.0, 1.0, dims="predictors")
        shrunk = lam * pt.sqrt(c2 / (c2 + tau**2 * lam**2))
        beta = pm.Deterministic("beta", z * tau * shrunk, dims="predictors")
        beta0 = pm.Normal("beta0", 0, 5.0)
        pm.Normal("scores", beta0 + pt.dot(X, beta), sigma, observed=y.values)
    return model


@example
def golf_putting(pm, pt):
    distance = np.arange(2, 14)
    tries = np.array([900, 700, 450, 350, 270, 250, 240, 210, 200, 230, 200, 190])
    made = np.round(tries * np.exp(-0.11 * (distance - 1.5))).astype(int)

    def phi(x):
        return 0.5 + 0.5 * pt.erf(x / pt.sqrt(2.0))

    with pm.Model() as model:
        d = pm.Data("distance", distance, dims="obs_id")
        n = pm.Data("tries", tries, dims="obs_id")
        k = pm.Data("made", made, dims="obs_id")
        spread = pm.HalfNormal("spread")
        degrees = pm.Deterministic("degrees", pt.rad2deg(spread))
        p = pm.Deterministic("p", 2 * phi(pt.arcsin(0.107 / d) / spread) - 1, dims="obs_id")
        pm.Binomial("success", n=n, p=p, observed=k, dims="obs_id")
        pm.Potential("soft", -1e-3 * degrees)
    return model


@example
def softmax_regression(pm, pt):
    rng = np.random.default_rng(5)
    df = pd.DataFrame(rng.normal(size=(45, 2)), columns=["cost", "time"])
    df["mode"] = pd.Categorical(rng.choice(["bus", "car", "rail"], 45))
    coords = {"alt": df["mode"].cat.categories, "feature": ["cost", "time"], "obs": range(45)}
    with pm.Model(coords=coords) as model:
        alpha = pm.Normal("alpha", 0, 1, shape=2)
        beta = pm.Normal("beta", 0, 1, shape=(2, 2))
        X = df[["cost", "time"]].values
        u0 = alpha[0] + X @ beta[:, 0]
        u1 = alpha[1] + pm.math.dot(X, beta[:, 1])
        s = pm.math.stack([u0, u1, np.zeros(45)]).T
        p = pm.Deterministic("p", pm.math.softmax(s, axis=1), dims=("obs", "alt"))
        pm.Categorical("choice", p=p, observed=df["mode"].cat.codes, dims="obs")
    return model


@example
def ordinal_monotonic(pm, pt):
    transforms = submodule(pm, "distributions.transforms")
    rng = np.random.default_rng(6)
    education, rating = rng.integers(0, 4, 60), rng.integers(1, 6, 60)
    K = 5
    with pm.Model() as model:
        cutpoints = pm.Normal(
            "cutpoints",
            mu=np.arange(K - 1) - 1.5,
            sigma=1.5,
            transform=transforms.ordered,
            shape=K - 1,
            initval=np.arange(K - 1) - 1.5,
        )
        delta = pm.Dirichlet("delta", np.repeat(2.0, 3), shape=3)
        steps = pt.extra_ops.cumsum(pt.concatenate([pt.zeros(1), delta]))
        phi = pm.Normal("b", 0, 0.5) * steps[education]
        pm.OrderedLogistic("y", phi, cutpoints, observed=rating - 1)
    return model


@example
def spline(pm, pt):
    rng = np.random.default_rng(7)
    year = np.sort(rng.uniform(900, 2000, 70))
    day = 104 + 5 * np.sin(year / 150) + rng.normal(size=70) * 3
    knots = np.r_[[899.0] * 3, np.linspace(899, 2001, 6), [2001.0] * 3]
    B = interpolate.BSpline.design_matrix(year, knots, 3).toarray()
    with pm.Model(coords={"splines": np.arange(B.shape[1])}) as model:
        a = pm.Normal("a", 100, 5)
        w = pm.Normal("w", mu=0, sigma=3, size=B.shape[1], dims="splines")
        mu = pm.Deterministic("mu", a + pm.math.dot(np.asarray(B, order="F"), w.T))
        pm.Normal("D", mu=mu, sigma=pm.Exponential("sigma", 1), observed=day)
    return model


@example
def weibull_survival(pm, pt):
    rng = np.random.default_rng(8)
    t = rng.weibull(1.5, 50) * 2
    censored = t > 2.5
    t = np.minimum(t, 2.5)

    def weibull_lccdf(x, alpha, beta):
        return -((x / beta) ** alpha)

    with pm.Model() as model:
        y_obs = pm.Data("y_obs", t)
        cens = pm.Data("cens", censored)
        mu = pm.Normal("mu", mu=0, sigma=3)
        alpha = pm.Deterministic("alpha", pt.exp(0.5 * pm.Normal("a0", 0, 1)))
        beta = pm.Deterministic("beta", pt.exp(mu / alpha))
        pm.Weibull("seen", alpha=alpha, beta=beta, observed=t[~censored])
        pm.Potential("unseen", weibull_lccdf(y_obs[cens], alpha, beta))
    return model


@example
def piecewise_cox(pm, pt):
    rng = np.random.default_rng(9)
    df = pd.DataFrame({"time": rng.uniform(1, 14, 20), "event": rng.integers(0, 2, 20)})
    df["treated"] = rng.integers(0, 2, 20)
    bounds = np.arange(0, 16, 3)
    death = np.zeros((20, 5))
    death[np.arange(20), (df.time // 3).astype(int)] = df.event
    exposure = np.clip(df.time.values[:, None] - bounds[:-1], 0, 3)
    with pm.Model(coords={"intervals": bounds[:-1]}) as model:
        lambda0 = pm.Gamma("lambda0", 1, 1, dims="intervals")
        beta = pm.Normal("beta", 0, sigma=2)
        hazard = pm.Deterministic("hazard", pt.outer(pt.exp(beta * df.treated), lambda0))
        pm.Poisson("obs", pm.Deterministic("mu", exposure * hazard), observed=death)
    return model


@example
def censored_and_truncated(pm, pt):
    rng = np.random.default_rng(10)
    x = rng.uniform(-3, 3, 40)
    y = x + rng.normal(size=40)
    keep = np.abs(y) < 2
    waits = rng.weibull(2, 20)
    with pm.Model() as model:
        slope, sigma = pm.Normal("slope", 0, 1), pm.HalfNormal("sigma", 1)
        latent = pm.Normal.dist(mu=slope * x, sigma=sigma)
        pm.Censored("clipped", latent, lower=-2, upper=2, observed=np.clip(y, -2, 2))
        kept = pm.Normal.dist(mu=slope * x[keep], sigma=sigma)
        pm.Truncated("kept", kept, lower=-2, upper=2, observed=y[keep])
        upper = np.where(waits > 1, waits, np.inf)
        pm.Censored("waits", pm.Weibull.dist(2, sigma), lower=None, upper=upper, observed=waits)
    return model


@example
def neural_network(pm, pt):
    floatX = backend(pm).config.floatX
    rng = np.random.default_rng(11)
    X = rng.normal(size=(40, 2)).astype(floatX)
    Y = (X[:, 0] * X[:, 1] > 0).astype(floatX)
    coords = {"h1": np.arange(3), "h2": np.arange(3), "cols": np.arange(2)}
    with pm.Model(coords=coords) as model:
        inputs = pm.Data("inputs", X, dims=("obs_id", "cols"))
        outputs = pm.Data("outputs", Y, dims="obs_id")
        start = rng.standard_normal((2, 3)).astype(floatX)
        w1 = pm.Normal("w1", 0, sigma=1, initval=start, dims=("cols", "h1"))
        w2 = pm.Normal("w2", 0, sigma=1, dims=("h1", "h2"))
        w3 = pm.Normal("w3", 0, sigma=1, dims="h2")
        hidden = pm.math.tanh(pm.math.dot(pm.math.tanh(pm.math.dot(inputs, w1)), w2))
        p = pm.math.sigmoid(pm.math.dot(hidden, w3))
        pm.Bernoulli("out", p, observed=outputs, total_size=Y.shape[0], dims="obs_id")
    return model


@example
def shared_predictors(pm, pt):
    rng = np.random.default_rng(12)
    x = rng.normal(size=(30, 3))
    catch = rng.poisson(np.exp(x[:, 0] / 2 + 1)) * (rng.random(30) < 0.7)
    x_shared = backend(pm).shared(x)
    with pm.Model(check_bounds=False) as model:
        b = pm.Laplace("b", 0, b=1, shape=int(x_shared.shape[1].eval()))
        a = pm.Flat("a") * 0 + pm.Cauchy("c", 0, 1)
        pm.Potential("a_prior", pm.logp(pm.Normal.dist(0, 1), model["a"]))
        psi = pm.Beta("psi", mu=0.6, sigma=0.2)
        pm.ZeroInflatedPoisson("catch", psi, pt.exp(a + x_shared.dot(b)), observed=catch)
    return model


@example
def updated_priors(pm, pt):
    rng = np.random.default_rng(13)

    def from_posterior(name, samples):
        x = np.linspace(samples.min(), samples.max(), 30)
        y = stats.gaussian_kde(samples)(x)
        x = np.concatenate([[x[0] - 3], x, [x[-1] + 3]])
        return pm.Interpolated(name, x, np.concatenate([[0], y, [0]]))

    def gumbel_logp(value, mu, scale):
        z = (value - mu) / scale
        return -pt.log(scale) - z - pt.exp(-z)

    def gumbel_random(mu, scale, rng=None, size=None):
        return rng.gumbel(mu, scale, size)

    with pm.Model() as model:
        mu = from_posterior("mu", rng.normal(1, 0.5, 200))
        scale = pm.LogNormal("scale", 0, 0.5)
        peaks = rng.gumbel(1, 1, 25)
        pm.CustomDist("peak", mu, scale, logp=gumbel_logp, random=gumbel_random, observed=peaks)
    return model
