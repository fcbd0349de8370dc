"""Time series."""

import numpy as np
import pandas as pd

from tests.support.gallery.registry import backend, example, submodule


@example
def stochastic_volatility(pm, pt):
    rng = np.random.default_rng(40)
    days = pd.date_range("2020-01-01", periods=30, freq="B")
    returns = pd.DataFrame({"change": rng.standard_t(5, 30)}, index=days)
    with pm.Model(coords={"time": returns.index.values}) as model:
        step = pm.Exponential("step_size", 10)
        vol = pm.GaussianRandomWalk("vol", sigma=step, dims="time", init_dist=pm.Normal.dist(0, 2))
        nu = pm.Exponential("nu", 0.1)
        pm.StudentT("returns", nu=nu, lam=np.exp(-2 * vol), observed=returns["change"], dims="time")
    return model


@example
def structural_autoregression(pm, pt):
    rng = np.random.default_rng(41)
    y = np.cumsum(rng.normal(size=30)) * 0.3
    with pm.Model() as model:
        model.add_coord("obs_id", np.arange(30))
        t = pm.Data("t", np.arange(30), dims="obs_id")
        coefs = pm.Normal("coefs", [0, 0.2, 0.1], [1, 0.2, 0.2], size=3)
        sigma = pm.HalfNormal("sigma", 1)
        ar = pm.AR(
            "ar",
            coefs,
            sigma=sigma,
            init_dist=pm.Normal.dist(0, 1, size=2),
            constant=True,
            steps=t.shape[0] - 2,
            dims="obs_id",
        )
        trend = pm.Normal("slope", 0, 0.1) * t
        pm.Normal("y", mu=ar + trend, sigma=0.5, observed=pm.Data("seen", y), dims="obs_id")
    return model


@example
def trend_and_seasons(pm, pt):
    rng = np.random.default_rng(42)
    t = np.linspace(0, 1, 48)
    s = np.linspace(0, 0.8, 5)[1:]
    A = (t[:, None] > s) * 1
    waves = pd.DataFrame(
        {f"{f.__name__}{k}": f(8 * np.pi * k * t) for k in (1, 2) for f in (np.sin, np.cos)}
    )
    y = (0.2 + 0.6 * t) * (1 + 0.1 * waves["sin1"]) + rng.normal(size=48) * 0.05
    with pm.Model(check_bounds=False, coords={"waves": waves.columns}) as model:
        k, m = pm.Normal("k", 0, 1), pm.Normal("m", 0, 1)
        delta = pm.Laplace("delta", 0, 0.1, shape=len(s))
        trend = (k + pt.dot(A, delta)) * t + (m + pt.dot(A, -s * delta))
        beta = pm.Normal("beta", mu=0, sigma=0.1, dims="waves")
        season = pm.Deterministic("season", pm.math.dot(beta, waves.to_numpy().T))
        pm.Normal("y", mu=trend * (1 + season), sigma=pm.HalfNormal("s", 0.1), observed=y)
    return model


@example
def media_mix(pm, pt):
    rng = np.random.default_rng(43)
    spend = rng.gamma(2, 0.3, (30, 2))

    def geometric_adstock(x, alpha, l_max=4):
        cycles = [pt.concatenate([pt.zeros(i), x[: x.shape[0] - i]]) for i in range(l_max)]
        w = pt.as_tensor_variable([pt.power(alpha, i) for i in range(l_max)])
        return pt.dot(w / pt.sum(w), pt.stack(cycles))

    def saturation(x, lam):
        return (1 - pt.exp(-lam * x)) / (1 + pt.exp(-lam * x))

    with pm.Model(coords={"channel": ["tv", "radio"], "week": range(30)}) as model:
        x = pm.Data(name="spend", value=spend, dims=("week", "channel"))
        alpha = pm.Beta(name="alpha", alpha=1, beta=3, dims="channel")
        lam = pm.Gamma(name="lam", alpha=3, beta=1, dims="channel")
        b = pm.HalfNormal(name="b", sigma=1, dims="channel")
        effects = [b[i] * saturation(geometric_adstock(x[:, i], alpha[i]), lam[i]) for i in (0, 1)]
        mu = pm.Deterministic(name="mu", var=pm.Normal("a") + sum(effects), dims="week")
        pm.Normal("y", mu, pm.HalfNormal("s"), observed=spend.sum(1) + rng.normal(size=30) / 5)
    return model


@example
def reinforcement_learning(pm, pt):
    pytensor = backend(pm)
    rng = np.random.default_rng(44)
    actions, rewards = rng.integers(0, 2, 30), rng.integers(0, 2, 30)

    def update(action, reward, Qs, alpha):
        return pt.set_subtensor(Qs[action], Qs[action] + alpha * (reward - Qs[action]))

    with pm.Model() as model:
        alpha, beta = pm.Beta("alpha", 1, 1), pm.HalfNormal("beta", 5)
        rewards_ = pt.as_tensor_variable(rewards, dtype="int32")
        actions_ = pt.as_tensor_variable(actions, dtype="int32")
        Qs, _ = pytensor.scan(
            fn=update,
            sequences=[actions_, rewards_],
            outputs_info=[0.5 * pt.ones((2,), dtype="float64")],
            non_sequences=[alpha],
        )
        Qs = Qs[:-1] * beta
        logp = Qs - pt.logsumexp(Qs, axis=1, keepdims=True)
        pm.Potential("like", pt.sum(logp[pt.arange(actions_.shape[0] - 1), actions_[1:]]))
    return model


@example
def hidden_markov(pm, pt):
    pytensor = backend(pm)
    rng = np.random.default_rng(45)
    y = rng.normal(np.repeat([-1, 2, -1], 10), 0.7)
    with pm.Model() as model:
        P = pm.Dirichlet("P", a=np.eye(2) * 4 + 1, shape=(2, 2))
        mu = pm.Normal("mu", [-1, 1], 1)
        emission = pm.logp(pm.Normal.dist(mu, pm.HalfNormal("s")), y[:, None])

        def forward(emit, previous, log_P):
            return emit + pt.logsumexp(previous[:, None] + log_P, axis=0)

        alphas = pytensor.scan(
            forward,
            sequences=emission[1:],
            outputs_info=emission[0] + np.log(0.5),
            non_sequences=[pt.log(P)],
            strict=True,
            return_updates=False,
        )
        pm.Potential("marginal", pt.logsumexp(alphas[-1]))
    return model


@example
def generative_autoregression(pm, pt):
    pytensor = backend(pm)
    collect_default_updates = submodule(pm, "pytensorf").collect_default_updates
    y = np.random.default_rng(46).normal(size=20)

    def ar_dist(start, rho, sigma, size):
        def step(x_tm2, x_tm1, rho, sigma):
            x = x_tm1 * rho[0] + x_tm2 * rho[1] + pm.Normal.dist(sigma=sigma)
            return x, collect_default_updates([x])

        path, _ = pytensor.scan(
            fn=step,
            outputs_info=[{"initial": start, "taps": range(-2, 0)}],
            non_sequences=[rho, sigma],
            n_steps=20,
            strict=True,
        )
        return path

    with pm.Model(coords={"lags": [-2, -1], "steps": range(20)}) as model:
        rho = pm.Normal("rho", 0, 0.3, dims="lags")
        sigma = pm.HalfNormal("sigma", 1)
        start = pm.Normal("start", 0, 0.5, dims="lags")
        pm.CustomDist("ar", start, rho, sigma, dist=ar_dist, observed=y, dims="steps")
    return model


@example
def linear_sde(pm, pt):
    z = np.cumsum(np.random.default_rng(47).normal(size=20)) * 0.2
    with pm.Model() as model:
        rate, s2 = pm.HalfCauchy("rate", 1), pm.Exponential("s2", 1)
        path = pm.EulerMaruyama(
            "path",
            dt=0.1,
            sde_fn=lambda x, rate, s2: (-rate * x, pt.sqrt(s2)),
            sde_pars=(rate, s2),
            shape=20,
            init_dist=pm.Normal.dist(0, 1),
            initval=z,
        )
        pm.Normal("z", mu=path, sigma=0.3, observed=z)
    return model


@example
def rolling_coefficients(pm, pt):
    rng = np.random.default_rng(48)
    y = rng.normal(size=(20, 2))
    with pm.Model() as model:
        chol, *_ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1))
        start = pm.MvNormal.dist(np.zeros(2), np.eye(2))
        alpha = pm.MvGaussianRandomWalk(
            "alpha", mu=np.zeros(2), chol=chol, init_dist=start, shape=(5, 2)
        )
        switchpoint = pm.Uniform("switchpoint", 0, 20)
        weight = pm.math.sigmoid(np.arange(20) - switchpoint)
        sigma = pm.math.switch(pm.math.gt(weight, 0.5), 1.0, 0.8) + weight
        pm.Normal("y", pt.repeat(alpha, 4, axis=0), sigma[:, np.newaxis], observed=y)
    return model
