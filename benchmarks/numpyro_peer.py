"""The reference posteriors in NumPyro, and its vectorised NUTS with a time limit."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, factor, sample
from numpyro.distributions import constraints
from numpyro.infer import NUTS

Data = dict[str, Any]
WARMUP = 1000
BLOCK = 10
"""Transitions between two looks at the clock."""
_UNROLL = 10  # a GPU pays for a launch at each turn of a loop


def flat(name: str, support: Any = constraints.real, shape: tuple[int, ...] = ()) -> Any:
    return sample(name, dist.ImproperUniform(support, (), shape))


def eight_schools(data: Data) -> None:
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    theta = deterministic("theta", mu + tau * sample("z", dist.Normal().expand([8])))
    sample("y", dist.Normal(theta, data["sigma"]), obs=data["y"])


def kidiq(data: Data) -> None:
    beta = flat("beta", shape=(3,))
    mu = beta[0] + beta[1] * data["mom_hs"] + beta[2] * data["mom_iq"]
    sample("y", dist.Normal(mu, sample("sigma", dist.HalfCauchy(2.5))), obs=data["kid_score"])


def diamonds(data: Data) -> None:
    x = data["X"][:, 1:] - data["X"][:, 1:].mean(axis=0)
    b = sample("b", dist.Normal().expand([x.shape[1]]))
    intercept = sample("Intercept", dist.StudentT(3, 8, 10))
    sigma = sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))
    sample("Y", dist.Normal(intercept + x @ b, sigma), obs=data["Y"])


def ar_k(data: Data) -> None:
    y, order = data["y"], int(data["K"])
    lags = np.column_stack([y[order - k : -k] for k in range(1, order + 1)])
    mu = sample("alpha", dist.Normal(0, 10))
    mu += lags @ sample("beta", dist.Normal(0, 10).expand([order]))
    sample("y", dist.Normal(mu, sample("sigma", dist.HalfCauchy(2.5))), obs=y[order:])


def garch11(data: Data) -> None:
    y, first = data["y"], jnp.asarray(data["sigma1"] ** 2, float)
    mu, alpha0 = flat("mu"), flat("alpha0", constraints.positive)
    alpha1 = sample("alpha1", dist.Uniform(0, 1))
    beta1 = sample("beta1", dist.Uniform(0, 1 - alpha1))
    factor("flat_triangle", jnp.log1p(-alpha1))
    shocks = alpha0 + alpha1 * (y[:-1] - mu) ** 2
    _, rest = jax.lax.scan(lambda v, shock: (shock + beta1 * v,) * 2, first, shocks, unroll=_UNROLL)
    sample("y", dist.Normal(mu, jnp.sqrt(jnp.append(first, rest))), obs=y)


def hmm_example(data: Data) -> None:
    log_theta = jnp.log(sample("theta", dist.Dirichlet(np.ones((2, 2)))))
    mu = flat("mu", constraints.positive_ordered_vector, (2,))
    factor("prior", dist.Normal(np.array([3.0, 10.0])).log_prob(mu).sum())
    emissions = dist.Normal(mu).log_prob(data["y"][:, None])

    def step(forward: Any, emission: Any) -> tuple[Any, None]:
        return emission + jax.nn.logsumexp(forward[:, None] + log_theta, axis=0), None

    last, _ = jax.lax.scan(step, emissions[0], emissions[1:], unroll=_UNROLL)
    factor("y", jax.nn.logsumexp(last))


def low_dim_gauss_mix(data: Data) -> None:
    mu = flat("mu", constraints.ordered_vector, (2,))
    factor("prior", dist.Normal(0, 2).log_prob(mu).sum())
    sigma, theta = sample("sigma", dist.HalfNormal(2).expand([2])), sample("theta", dist.Beta(5, 5))
    weights = dist.Categorical(jnp.stack([theta, 1 - theta]))
    sample("y", dist.MixtureSameFamily(weights, dist.Normal(mu, sigma)), obs=data["y"])


def gp_pois_regr(data: Data) -> None:
    x = data["x"]
    rho, alpha = sample("rho", dist.Gamma(25, 4)), sample("alpha", dist.HalfNormal(2))
    cov = alpha**2 * jnp.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2) + 1e-10 * np.eye(len(x))
    f = deterministic("f", jnp.linalg.cholesky(cov) @ sample("z", dist.Normal().expand([len(x)])))
    sample("k", dist.Poisson(jnp.exp(f)), obs=data["k"])


def radon(data: Data) -> None:
    z = sample("z", dist.Normal().expand([int(data["J"])]))
    alpha = sample("mu_alpha", dist.Normal(0, 10)) + sample("sigma_alpha", dist.HalfNormal()) * z
    mu = deterministic("alpha", alpha)[data["county_idx"] - 1]
    mu += sample("beta", dist.Normal(0, 10)) * data["floor_measure"]
    sample("y", dist.Normal(mu, sample("sigma_y", dist.HalfNormal())), obs=data["log_radon"])


def wells(data: Data) -> None:
    x = np.column_stack([data["dist"] / 100, data["arsenic"]])
    logits = flat("alpha") + x @ flat("beta", shape=(2,))
    sample("y", dist.Bernoulli(logits=logits), obs=data["switched"])


def irt_2pl(data: Data) -> None:
    items, people = data["y"].shape
    spreads = [sample(f"sigma_{name}", dist.HalfCauchy(2)) for name in ("theta", "a", "b")]
    theta = sample("theta", dist.Normal(0, spreads[0]).expand([people]))
    a = sample("a", dist.LogNormal(0, spreads[1]).expand([items]))
    b = sample("b", dist.Normal(sample("mu_b", dist.Normal(0, 5)), spreads[2]).expand([items]))
    sample("y", dist.Bernoulli(logits=a[:, None] * (theta - b[:, None])), obs=data["y"])


def glmm_poisson(data: Data) -> None:
    mu, sd = sample("mu_alpha", dist.Normal(0, 10)), sample("sd_alpha", dist.Uniform(0, 5))
    alpha = sample("alpha", dist.Normal(mu, sd).expand([int(data["nsite"])]))
    sample("obs", dist.Poisson(jnp.exp(alpha[data["obssite"] - 1])), obs=data["obs"])


def logistic(data: Data) -> None:
    beta = sample("beta", dist.Normal().expand([data["x"].shape[1]]))
    sample("y", dist.Bernoulli(logits=data["x"] @ beta), obs=data["y"])


MODELS: dict[str, Callable[[Data], None]] = {"arK": ar_k} | {
    model.__name__: model
    for model in (eight_schools, kidiq, diamonds, garch11, hmm_example, low_dim_gauss_mix)
    + (gp_pois_regr, radon, wells, irt_2pl, glmm_poisson, logistic)
}


class Fit:
    """What `MCMC(NUTS(model), chain_method="vectorized")` does, in blocks of transitions."""

    def __init__(self, name: str, data: Data, chains: int) -> None:
        keys = jax.random.split(jax.random.PRNGKey(1), chains)
        large = {key: value for key, value in data.items() if value.nbytes > 1 << 22}
        self._large = jax.block_until_ready(jax.device_put(large))  # and not in the program

        def begin(large: Data) -> tuple[Any, Any]:
            kernel = NUTS(lambda large: MODELS[name](data | large))
            return kernel, kernel.init(keys, WARMUP, None, (large,), {})

        def advance(state: Any, large: Data) -> tuple[Any, Any]:
            kernel = begin(large)[0]

            def transition(state: Any, _: None) -> tuple[Any, Any]:
                state = kernel.sample(state, (large,), {})
                return state, state.z

            state, positions = jax.lax.scan(transition, state, length=BLOCK)
            return state, jax.vmap(jax.vmap(kernel.postprocess_fn((large,), {})))(positions)

        start = jax.jit(lambda large: begin(large)[1]).trace(self._large)
        self._programs = [start.lower(), jax.jit(advance).lower(start.out_info, self._large)]

    def compile(self) -> None:
        """Other threads run meanwhile."""
        self._programs = [program.compile() for program in self._programs]

    def __call__(self, draws: int, limit: float) -> tuple[dict[str, np.ndarray] | None, int]:
        """Return the draws, unless `limit` seconds passed first, and the transitions made."""
        start, advance = self._programs
        deadline, state, blocks = time.perf_counter() + limit, start(self._large), []
        for made in range(0, WARMUP + draws, BLOCK):
            if time.perf_counter() > deadline:
                return None, made
            state, block = jax.block_until_ready(advance(state, self._large))
            blocks += [block] * (made >= WARMUP)
        blocks = jax.device_get(blocks)
        by_name = {k: np.concatenate([block[k] for block in blocks]) for k in blocks[0]}
        return {k: x.swapaxes(0, 1) for k, x in by_name.items()}, WARMUP + draws
