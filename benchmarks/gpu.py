"""Effective draws a second on one GPU, beside NumPyro's vectorised NUTS, both in float64.

    python benchmarks/gpu.py [NAME ...] [--chains 1024] [--draws 1000] [--limit 60]

The names are those of `../shared/posteriors`, and `logistic`: 1,000,000 rows of 50 predictors, with
4 chains. Each library runs its default warm-up, and a fit ends with its draws in host memory.
Compiling is left out for both. ppl's time includes staging the data and copying it to the GPU;
NumPyro's does not.

ESS is the least bulk or tail ESS, and z the largest distance of a mean from the reference, in
Monte Carlo errors. NumPyro is stopped after `--limit` seconds. It is then counted as if it had just
finished with independent draws, so the ratio is a lower bound.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import runpy
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the memory
os.environ["JAX_ENABLE_X64"] = "1"

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro_peer

import ppl

Draws = dict[str, np.ndarray]
SUITE = Path(
    os.environ.get("PPL_SHARED", Path(__file__).resolve().parents[2] / "shared"), "posteriors"
)
_SCREENED_CHAINS, _SUSPECTS = 8, 16


def logistic(rows: int) -> tuple[ppl.Model, dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 50))
    y = (rng.logistic(size=rows) < x @ rng.normal(0, 0.2, 50)).astype(np.int64)
    with ppl.Model() as model:
        ppl.Bernoulli("y", logit_p=x @ ppl.Normal("beta", shape=50), observed=y)
    return model, {"x": x, "y": y}


@functools.cache
def suite() -> dict[str, Any]:
    return runpy.run_path(str(SUITE / "models.py")) if SUITE.exists() else {"MODELS": {}}


def ess(x: np.ndarray) -> float:
    return float(min(az.ess(x), az.ess(x, method="tail", prob=(0.05, 0.95))))


def least_ess(draws: Draws, pool: ThreadPoolExecutor) -> float:
    """Of all chains, for the elements that are worst in a few."""
    columns = [x[(..., *i)] for x in draws.values() for i in np.ndindex(x.shape[2:])]
    screened = list(pool.map(lambda x: ess(x[:_SCREENED_CHAINS]), columns))
    return min(pool.map(ess, [columns[i] for i in np.argsort(screened)[:_SUSPECTS]]))


def largest_z(name: str, draws: Draws) -> float:
    path = SUITE / "reference" / f"{name}.json"
    scores = []
    for label, known in json.loads(path.read_text())["variables"].items() if path.exists() else ():
        variable, _, index = label.partition("[")
        means = draws[variable][(..., *json.loads(f"[{index or ']'}"))].mean(1)
        error = np.hypot(means.std(ddof=1) / np.sqrt(len(means)), known["mcse_mean"])
        scores.append(abs(means.mean() - known["mean"]) / error)
    return max(scores, default=np.nan)


class Race:
    def __init__(self, name: str, options: argparse.Namespace, pool: ThreadPoolExecutor) -> None:
        self.name, self._options, self._pool = name, options, pool
        if name == "logistic":
            (model, data), self._chains = logistic(options.rows), 4
        else:
            data, self._chains = suite()["load"](name), options.chains
            model = suite()["MODELS"][name][0](ppl, data)
        self._sample = functools.partial(
            ppl.sample,
            model=model,
            chains=self._chains,
            device=options.device,
            random_seed=1,
            quiet=True,
            compute_convergence_checks=False,
        )
        self._peer = numpyro_peer.Fit(name, data, self._chains)
        self.compiling = [
            pool.submit(self._peer.compile),
            pool.submit(self._sample, 1, tune=0, max_treedepth=1),
        ]

    def run(self) -> float:
        options, started = self._options, time.perf_counter()
        posterior = self._sample(options.draws).posterior
        seconds = time.perf_counter() - started
        own = self._report("ppl", seconds, {k: x.values for k, x in posterior.data_vars.items()})

        started = time.perf_counter()
        draws, made = self._peer(options.draws, options.limit)
        seconds = time.perf_counter() - started
        if draws:
            ratio = own / self._report("NumPyro", seconds, draws)
        else:
            ratio = own / (self._chains * options.draws / seconds)
            print(f"{self.name:18} NumPyro {seconds:7.2f} s  stopped after {made:,} transitions")
        print(f"{self.name:18} ratio {'' if draws else 'over '}{ratio:.1f}", flush=True)
        return ratio

    def _report(self, library: str, seconds: float, draws: Draws) -> float:
        size, z = least_ess(draws, self._pool), largest_z(self.name, draws)
        figures = f"{seconds:7.2f} s  ESS {size:9,.0f}  {size / seconds:11,.0f} a second  z {z:.1f}"
        print(f"{self.name:18} {library:7} {figures}", flush=True)
        return size / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*suite()["MODELS"], "logistic"])
    for name, default in (("chains", 1024), ("rows", 1_000_000), ("draws", 1000), ("limit", 60)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--device", default="cuda", help='"cpu" only tries the script out')
    options = parser.parse_args()
    jax.config.update("jax_platforms", options.device.partition(":")[0])
    print(f"{jax.devices()[0].device_kind}; ppl {ppl.__version__}, NumPyro {numpyro.__version__}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        races = [Race(name, options, pool) for name in options.names]
        for race in races:
            for job in race.compiling:
                job.result()
        ratios = [race.run() for race in races]
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
