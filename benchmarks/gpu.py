"""Effective draws a second on one GPU, beside NumPyro's vectorised NUTS, both in float64.

    python benchmarks/gpu.py [--chains 1024] [--rows 1000000] [--draws 1000] [--device cuda]

Each library runs its default warm-up, and a fit ends with its draws in host memory. Compiling is
left out for both. ppl's time includes staging the data and copying it to the GPU; NumPyro's does
not. The effective size is the least bulk ESS among the first ten elements of each variable.
"""

from __future__ import annotations

import argparse
import functools
import os
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the memory
os.environ["JAX_ENABLE_X64"] = "1"

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

import ppl
import samplers
from samplers.engine import load

Draws = dict[str, np.ndarray]
SUITE = Path(__file__).resolve().parents[2] / "shared" / "posteriors" / "models.py"


def radon_data() -> tuple[str, tuple[np.ndarray, ...]]:
    if SUITE.exists():
        data = runpy.run_path(str(SUITE))["load"]("radon")
        return "radon", (data["county_idx"] - 1, data["floor_measure"], data["log_radon"])
    rng = np.random.default_rng(0)
    county, floor = rng.integers(386, size=12_573), rng.integers(2, size=12_573)
    y = rng.normal(rng.normal(1, 0.5, 386)[county] - 0.6 * floor, 0.9)
    return "radon, generated", (county, floor, y)


def radon_in_ppl(county: Any, floor: Any, y: Any) -> ppl.Model:
    with ppl.Model() as model:
        z = ppl.Normal("z", shape=386)
        alpha = ppl.Normal("mu_alpha", 0, 10) + ppl.HalfNormal("sigma_alpha") * z
        mu = alpha[county] + ppl.Normal("beta", 0, 10) * floor
        ppl.Normal("y", mu, ppl.HalfNormal("sigma_y"), observed=y)
    return model


def radon_in_numpyro(county: Any, floor: Any, y: Any) -> None:
    sample = numpyro.sample
    z = sample("z", dist.Normal().expand([386]))
    alpha = sample("mu_alpha", dist.Normal(0, 10)) + sample("sigma_alpha", dist.HalfNormal()) * z
    mu = alpha[county] + sample("beta", dist.Normal(0, 10)) * floor
    sample("y", dist.Normal(mu, sample("sigma_y", dist.HalfNormal())), obs=y)


def logistic_data(rows: int) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 50))
    return x, (rng.logistic(size=rows) < x @ rng.normal(0, 0.2, 50)).astype(np.int64)


def logistic_in_ppl(x: Any, y: Any) -> ppl.Model:
    with ppl.Model() as model:
        ppl.Bernoulli("y", logit_p=x @ ppl.Normal("beta", shape=50), observed=y)
    return model


def logistic_in_numpyro(x: Any, y: Any) -> None:
    beta = numpyro.sample("beta", dist.Normal().expand([50]))
    numpyro.sample("y", dist.Bernoulli(logits=x @ beta), obs=y)


def fit_ppl(model: ppl.Model, chains: int, draws: int, device: str) -> Callable[[], Draws]:
    sample = functools.partial(
        ppl.sample, model=model, chains=chains, device=device, random_seed=1, quiet=True
    )
    sample(4, tune=0, compute_convergence_checks=False)

    def fit() -> Draws:
        posterior = sample(draws, compute_convergence_checks=False).posterior
        return {name: posterior[name].values for name in posterior.data_vars}

    return fit


def fit_numpyro(model: Any, data: Any, chains: int, draws: int) -> Callable[[], Draws]:
    def run(key: Any, *data: Any) -> Any:
        mcmc = numpyro.infer.MCMC(
            numpyro.infer.NUTS(model),
            num_warmup=1000,
            num_samples=draws,
            num_chains=chains,
            chain_method="vectorized",
            progress_bar=False,
        )
        mcmc.run(key, *data)
        return mcmc.get_samples(group_by_chain=True)

    arguments = jax.block_until_ready(jax.device_put((jax.random.PRNGKey(1), *data)))
    compiled = jax.jit(run).lower(*arguments).compile()
    return lambda: jax.device_get(compiled(*arguments))


def race(title: str, target: float, fits: dict[str, Callable[[], Draws]]) -> None:
    print(title)
    rates = []
    for name, fit in fits.items():
        started = time.perf_counter()
        draws = fit()
        seconds = time.perf_counter() - started
        tables = [x.reshape(*x.shape[:2], -1)[..., :10] for x in draws.values()]
        ess = min(np.min(az.ess(x[..., i])) for x in tables for i in range(x.shape[-1]))
        rates.append(ess / seconds)
        print(f"  {name:8} {seconds:8.2f} s  ESS {ess:12,.0f}  {rates[-1]:12,.0f} a second")
    print(f"  ratio {rates[0] / rates[1]:.1f}; the target is at least {target}", flush=True)


def compare_pass_with_read(model: ppl.Model, x: np.ndarray, draws: int, device: str) -> None:
    """A pass is a whole fit's time over its longest chain's gradients, so NUTS is counted in."""
    density = model.lowered.density_program(device=device).bind()
    settings = samplers.Settings(seed=1, draws=draws)
    loaded = load(samplers.Job(density=density, settings=settings, initial_points=np.zeros(50)))
    started = time.perf_counter()
    states = loaded.run().states
    one_pass = (time.perf_counter() - started) / max(state.gradients for state in states)

    matrix, total = jax.device_put(x), jax.jit(jax.numpy.sum)
    total(matrix).block_until_ready()
    started = time.perf_counter()
    jax.block_until_ready([total(matrix) for _ in range(200)])
    one_read = (time.perf_counter() - started) / 200
    print(f"  a pass for 4 chains {1e6 * one_pass:,.0f} us, JAX's sum {1e6 * one_read:,.0f} us")
    print(f"  ratio {one_pass / one_read:.2f}; the target is at most 1.5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("chains", 1024), ("rows", 1_000_000), ("draws", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--device", default="cuda", help='"cpu" only tries the script out')
    options = parser.parse_args()
    chains, draws, device = options.chains, options.draws, options.device
    jax.config.update("jax_platforms", device.partition(":")[0])
    print(f"{jax.devices()[0].device_kind}; ppl {ppl.__version__}, NumPyro {numpyro.__version__}")

    title, data = radon_data()
    fits = {
        "ppl": fit_ppl(radon_in_ppl(*data), chains, draws, device),
        "NumPyro": fit_numpyro(radon_in_numpyro, data, chains, draws),
    }
    race(f"{title}, {chains:,} chains", 10, fits)

    data = logistic_data(options.rows)
    model = logistic_in_ppl(*data)
    fits = {
        "ppl": fit_ppl(model, 4, draws, device),
        "NumPyro": fit_numpyro(logistic_in_numpyro, data, 4, draws),
    }
    race(f"logistic regression, {options.rows:,} x 50, 4 chains", 2, fits)
    compare_pass_with_read(model, data[0], draws, device)


if __name__ == "__main__":
    main()
