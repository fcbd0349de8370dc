"""Groups: varying effects, paired comparisons, item response and areas on a map."""

import numpy as np
import pandas as pd

from tests.support.gallery.registry import example, submodule


@example
def correlated_slopes(pm, pt):
    rng = np.random.default_rng(20)
    df = pd.DataFrame({"cafe": rng.choice(list("ABCDE"), 50), "late": rng.integers(0, 2, 50)})
    df["wait"] = 3 - df.late + rng.normal(size=50)
    cafe_idx, cafes = df.cafe.factorize()
    with pm.Model(coords={"cafe": cafes, "param": ["a", "b"]}) as model:
        idx = pm.Data("cafe_idx", cafe_idx, dims="obs_id")
        sd_dist = pm.Exponential.dist(0.5, shape=(2,))
        chol, corr, _ = pm.LKJCholeskyCov("chol", n=2, eta=2.0, sd_dist=sd_dist)
        mean = pm.Normal("mean", mu=0.0, sigma=5.0, shape=2)
        z = pm.Normal("z", 0.0, 1.0, dims=("param", "cafe"))
        ab = pm.Deterministic("ab", pt.dot(chol, z).T, dims=("cafe", "param"))
        pm.Deterministic("rho", corr[np.triu_indices(2, k=1)])
        theta = mean[0] + ab[idx, 0] + (mean[1] + ab[idx, 1]) * df.late.values
        pm.Normal("y", theta, sigma=pm.Exponential("sigma", 1.0), observed=df.wait, dims="obs_id")
    return model


@example
def packed_covariance(pm, pt):
    rng = np.random.default_rng(21)
    x = pd.DataFrame(rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3)), columns=list("xyz"))
    with pm.Model(coords={"axis": x.columns, "axis_bis": x.columns}) as model:
        packed = pm.LKJCholeskyCov(
            "packed", n=3, eta=2, sd_dist=pm.HalfCauchy.dist(2.5), compute_corr=False
        )
        L = pm.expand_packed_triangular(3, packed, lower=True)
        cov = pm.Deterministic("cov", L.dot(L.T), dims=("axis", "axis_bis"))
        sd = pt.sqrt(pt.diag(cov))
        pm.Deterministic("corr", pt.diag(sd**-1).dot(cov.dot(pt.diag(sd**-1))))
        mu = pm.Normal("mu", 0.0, 1.5, dims="axis", initval=x.mean(axis=0))
        pm.MvNormal("obs", mu, chol=L, observed=x)
    return model


@example
def rugby(pm, pt):
    rng = np.random.default_rng(22)
    teams = ["Wales", "France", "Ireland", "Italy"]
    games = pd.DataFrame([(h, a) for h in teams for a in teams if h != a], columns=["h", "a"])
    games[["hs", "as"]] = rng.poisson(20, (12, 2))
    home_idx, names = pd.factorize(games["h"], sort=True)
    away_idx, _ = pd.factorize(games["a"], sort=True)
    with pm.Model() as model:
        model.add_coord("team", names)
        home_team = pm.Data("home_team", home_idx, dims="match")
        away_team = pm.Data("away_team", away_idx, dims="match")
        home, intercept = pm.Normal("home", 0, 1), pm.Normal("intercept", 3, 1)
        star = pm.Normal("atts_star", mu=0, tau=pm.Gamma("tau", 2, 0.5), dims="team")
        atts = pm.Deterministic("atts", star - pt.mean(star), dims="team")
        defs = pm.ZeroSumNormal("defs", sigma=pm.HalfNormal("sd_def", 1), dims="team")
        home_theta = np.exp(intercept + home + atts[home_team] + defs[away_team])
        away_theta = pt.exp(intercept + atts[away_idx] + defs[home_idx])
        pm.Poisson("home_points", mu=home_theta, observed=games["hs"], dims=("match"))
        pm.Poisson("away_points", mu=away_theta, observed=games["as"], dims=("match"))
    return model


@example
def rat_tumours(pm, pt):
    rng = np.random.default_rng(23)
    n = rng.integers(10, 30, 12)
    y = rng.binomial(n, 0.2)
    with pm.Model() as model:
        ab = pm.HalfNormal("ab", sigma=10, shape=2)
        pm.Potential("p(a, b)", pt.log(pt.pow(pt.sum(ab), -5 / 2)))
        pm.Deterministic("X", pt.log(ab[0] / ab[1]))
        theta = pm.Beta("theta", alpha=ab[0], beta=ab[1], shape=len(n))
        pm.Binomial("y", p=theta, observed=list(y), n=n)
        pm.BetaBinomial("again", alpha=ab[0], beta=ab[1], n=n, observed=y[::-1] // 2)
    return model


@example
def item_response(pm, pt):
    rng = np.random.default_rng(24)
    answers = pd.DataFrame(rng.random((15, 5)) < 0.6, columns=[f"q{i}" for i in range(5)])
    with pm.Model(coords={"person": answers.index, "item": answers.columns}) as model:
        ability = pm.Normal("ability", dims="person")
        with pm.Model("items"):
            difficulty = pm.Normal("difficulty", 0, 2, dims="item")
            slope = pm.Lognormal("slope", 0, 0.3, dims="item")
            guess = pm.Uniform("guess", 0, 0.3)
        eta = slope * (ability.dimshuffle(0, "x") - pt.shape_padleft(difficulty))
        eta.name = "eta"
        p = guess + (1 - guess) * pm.invlogit(eta)
        pm.Bernoulli("right", p=p, observed=answers, dims=("person", "item"))
    return model


@example
def forest_counts(pm, pt):
    rng = np.random.default_rng(25)
    counts = rng.multinomial(40, [0.45, 0.3, 0.15, 0.1], size=6)
    with pm.Model(coords={"tree": list("pome"), "forest": range(6)}) as model:
        frac = pm.Dirichlet("frac", a=np.ones(4), dims="tree")
        conc = pm.LogNormal("conc", mu=1, sigma=1)
        pm.DirichletMultinomial(
            "counts", n=40, a=frac * conc, observed=counts, dims=("forest", "tree")
        )
        pm.Multinomial("pooled", n=counts.sum(axis=1), p=frac, observed=counts)
    return model


def ring(n):
    W = np.zeros((n, n), dtype=int)
    for i in range(n):
        W[i, (i + 1) % n] = W[(i + 1) % n, i] = 1
    W[0, n // 2] = W[n // 2, 0] = 1
    return W


@example
def besag_york_mollie(pm, pt):
    math = submodule(pm, "math")
    rng = np.random.default_rng(26)
    expected = rng.uniform(5, 20, 10)
    with pm.Model(coords={"area": np.arange(10)}) as model:
        beta0 = pm.Normal("beta0", 0, 1)
        theta = pm.Normal("theta", 0, 1, dims="area")
        phi = pm.ICAR("phi", W=ring(10), dims="area")
        sigma, rho = pm.HalfNormal("sigma", 1), pm.Beta("rho", 0.5, 0.5)
        mixture = math.sqrt(1 - rho) * theta + math.sqrt(rho / 0.7) * phi
        mu = pt.exp(np.log(expected) + beta0 + sigma * mixture)
        pm.Poisson("y", mu, observed=rng.poisson(expected))
    return model


@example
def conditional_autoregression(pm, pt):
    rng = np.random.default_rng(27)
    with pm.Model(coords={"area": np.arange(8)}) as model:
        tau = pm.Gamma("tau", alpha=3, beta=2)
        alpha = pm.Beta("alpha", 1, 1)
        phi = pm.CAR("phi", mu=np.zeros(8), tau=tau, alpha=alpha, W=ring(8), dims="area")
        pm.Poisson("y", mu=pt.exp(2 + phi), observed=rng.poisson(8, 8), dims="area")
    return model
