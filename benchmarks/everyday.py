"""Heavy models of everyday kinds, on generated data, written as PyMC's users write them."""

import numpy as np

import ppl as pm


def softmax_regression(rows=5000, columns=20, classes=6):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = np.argmax(x @ rng.normal(0, 0.3, (columns, classes)) + rng.gumbel(size=(rows, classes)), 1)
    with pm.Model() as model:
        logits = pm.Normal("a", shape=classes) + x @ pm.Normal("b", shape=(columns, classes))
        pm.Categorical("y", p=pm.math.softmax(logits, axis=1), observed=y)
    return model


def neural_network(rows=1000, columns=8, width=12):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, columns))
    y = rng.logistic(size=rows) < 2 * np.sin(x[:, 0]) + x[:, 1] * x[:, 2]
    with pm.Model() as model:
        hidden = pm.math.tanh(x @ pm.Normal("w1", shape=(columns, width)))
        hidden = pm.math.tanh(hidden @ pm.Normal("w2", shape=(width, width)))
        pm.Bernoulli("y", pm.math.sigmoid(hidden @ pm.Normal("w3", shape=width)), observed=y)
    return model


def factor_model(rows=400, columns=30, factors=3):
    rng = np.random.default_rng(2)
    y = rng.normal(rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, columns)))
    with pm.Model() as model:
        scores = pm.Normal("scores", shape=(rows, factors))
        mu = scores @ pm.Normal("loadings", shape=(factors, columns))
        pm.Normal("y", mu, pm.HalfNormal("sigma", shape=columns), observed=y)
    return model


def overdispersed_counts(rows=8000, groups=200):
    """A negative binomial regression whose intercept and two slopes are correlated in groups."""
    rng = np.random.default_rng(3)
    group, x = rng.integers(groups, size=rows), np.c_[np.ones(rows), rng.normal(size=(rows, 2))]
    mean = np.exp(1 + (x * rng.normal(0, 0.4, (groups, 3))[group]).sum(1))
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1, shape=3))
        slopes = pm.Normal("b", shape=3) + (chol @ pm.Normal("z", shape=(3, groups))).T
        mu = pm.math.exp((slopes[group] * x).sum(axis=1))
        y = rng.negative_binomial(4, 4 / (4 + mean))
        pm.NegativeBinomial("y", mu=mu, alpha=pm.Exponential("alpha", 0.2), observed=y)
    return model


def hilbert_space_gp(rows=3000, functions=80):
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 10, (rows, 1))
    with pm.Model() as model:
        kernel = pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern52(1, ls=pm.Gamma("ls", 3, 2))
        f = pm.gp.HSGP(m=[functions], c=1.5, cov_func=kernel).prior("f", X=x)
        y = rng.poisson(np.exp(1 + np.sin(2 * x[:, 0])))
        pm.Poisson("y", pm.math.exp(pm.Normal("level") + f), observed=y)
    return model


def hidden_states(people=300, steps=30, states=3):
    """A hidden Markov model for each of many people, summed out going forward."""
    rng = np.random.default_rng(5)
    y = rng.normal(2.0 * rng.integers(states, size=(steps, people)))
    ordered = pm.distributions.transforms.ordered

    def step(emission, forward, log_moves):
        return emission + pm.math.logsumexp(forward[:, :, None] + log_moves, axis=1)

    with pm.Model() as model:
        moves = pm.Dirichlet("moves", np.ones((states, states)))
        mu = pm.Normal("mu", 0, 5, shape=states, transform=ordered, initval=np.arange(states) * 1.0)
        emissions = pm.logp(pm.Normal.dist(mu, pm.HalfNormal("sigma")), y[:, :, None])
        forward = pm.scan(
            step,
            sequences=[emissions[1:]],
            outputs_info=[emissions[0]],
            non_sequences=[pm.math.log(moves)],
            return_updates=False,
        )
        pm.Potential("y", pm.math.logsumexp(forward[-1], axis=1).sum())
    return model


def censored_survival(rows=6000, columns=8, centres=50):
    rng = np.random.default_rng(6)
    x, centre = rng.normal(size=(rows, columns)), rng.integers(centres, size=rows)
    time = rng.weibull(1.5, rows) * np.exp(x @ rng.normal(0, 0.2, columns))
    end = rng.uniform(0.5, 3, rows)
    with pm.Model() as model:
        frailty = pm.HalfNormal("spread") * pm.Normal("z", shape=centres)
        scale = pm.math.exp(pm.Normal("a") + x @ pm.Normal("b", shape=columns) + frailty[centre])
        lifetime = pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale)
        pm.Censored("y", lifetime, lower=None, upper=end, observed=np.minimum(time, end))
    return model


def proportions(rows=4000, columns=6):
    """A beta regression."""
    rng = np.random.default_rng(7)
    x = rng.normal(size=(rows, columns))
    with pm.Model() as model:
        mean, size = pm.math.sigmoid(x @ pm.Normal("b", shape=columns)), pm.Gamma("size", 2, 0.1)
        pm.Beta("y", mean * size, (1 - mean) * size, observed=rng.beta(4, 6, rows))
    return model


def clusters(rows=3000, count=6):
    rng = np.random.default_rng(8)
    y = rng.normal(3.0 * rng.integers(count, size=rows))
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 10, shape=count), pm.HalfNormal("sigma", 2, shape=count)
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(count)), mu, sigma, observed=y)
    return model


def dose_response(people=200, visits=12):
    """Concentrations after one dose, with three parameters for each person and heavy tails."""
    rng = np.random.default_rng(9)
    person, time = np.repeat(np.arange(people), visits), rng.uniform(0.2, 12, people * visits)
    y = rng.normal(4 * (np.exp(-0.2 * time) - np.exp(-1.5 * time)), 0.1)
    with pm.Model() as model:
        z = pm.Normal("z", shape=(people, 3))
        own = pm.math.exp(pm.Normal("typical", [1, -1, 0], 1) + pm.HalfNormal("sd", shape=3) * z)
        uptake, loss, volume = (own[person, k] for k in range(3))
        curve = pm.math.exp(-loss * time) - pm.math.exp(-uptake * time)
        mu = uptake / (volume * (uptake - loss)) * curve
        pm.StudentT("y", nu=4, mu=mu, sigma=pm.HalfNormal("sigma"), observed=y)
    return model


MODELS = [
    softmax_regression,
    neural_network,
    factor_model,
    overdispersed_counts,
    hilbert_space_gp,
    hidden_states,
    censored_survival,
    proportions,
    clusters,
    dose_response,
]
