"""Predictive draws, deterministics and the log-likelihood, beside PyMC's.

    python benchmarks/predictive.py [--rows 5000] [--draws 4000] [--all] [MODEL ...]

Both libraries get the same draws, which come from the prior, and times are processor times. PyMC
builds and compiles a function in every call, so the time of a call on a few draws is taken off its
figure; nothing is taken off ppl's, whose best call finds its kernel in the cache. `write` is the
time that NumPy takes to fill a new array of the result's size.
"""

from __future__ import annotations

import argparse
import logging
import time
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import pymc

import ppl

FEW = 4


class Rows:
    """Generated data, and the parts of a model that the likelihoods share."""

    def __init__(self, pm: ModuleType, count: int) -> None:
        self.pm, self.count, self.rng = pm, count, np.random.default_rng(0)
        self.real, self.positive = self.rng.normal(size=count), self.rng.gamma(2, size=count)
        self.counts, self.shares = self.rng.integers(4, size=count), self.rng.random(count)

    def linear(self, columns: int = 5, outcomes: tuple[int, ...] = ()) -> Any:
        design = self.rng.normal(size=(self.count, columns)) / np.sqrt(columns)
        return design @ self.pm.Normal("b", 0, 0.5, shape=(columns, *outcomes))

    def by_group(self) -> Any:
        effects = self.scale("spread") * self.pm.Normal("z", shape=100)
        return effects[self.rng.integers(100, size=self.count)] + self.linear(1)

    def mean(self) -> Any:
        return self.pm.math.exp(1 + self.linear())

    def scale(self, name: str = "scale") -> Any:
        return self.pm.LogNormal(name, 0, 0.3)

    def chance(self) -> Any:
        return self.pm.Beta("chance", 5, 3)


def beta_regression(pm: Any, d: Rows) -> None:
    mean, size = pm.Deterministic("mean", pm.math.sigmoid(d.linear())), 10 * d.scale()
    pm.Beta("y", mean * size, (1 - mean) * size, observed=d.shares)


def multinomial(pm: Any, d: Rows) -> None:
    p = pm.math.softmax(d.linear(2, (3,)), axis=-1)
    pm.Multinomial("y", 20, p, observed=d.rng.multinomial(20, [0.2, 0.3, 0.5], d.count))


def correlated(pm: Any, d: Rows) -> None:
    factor = np.tril(np.ones((3, 3))) * pm.LogNormal("scales", 0, 0.3, shape=(3, 1))
    pm.MvNormal("y", d.linear(2, (3,)), chol=factor, observed=d.rng.normal(size=(d.count, 3)))


def autoregression(pm: Any, d: Rows) -> None:
    rho = pm.Uniform("rho", -0.4, 0.4, shape=2)
    pm.AR("y", rho, d.scale(), init_dist=pm.Normal.dist(), observed=d.real)


USUAL: dict[str, Callable[[Any, Rows], object]] = {
    "hierarchy": lambda pm, d: pm.Normal(
        "y", pm.Deterministic("mean", d.by_group()), d.scale(), observed=d.real
    ),
    "logistic": lambda pm, d: pm.Bernoulli("y", logit_p=d.linear(), observed=d.real > 0),
    "poisson": lambda pm, d: pm.Poisson("y", d.mean(), observed=d.counts),
    "negative-binomial": lambda pm, d: pm.NegativeBinomial(
        "y", d.mean(), 3 * d.scale(), observed=d.counts
    ),
    "student": lambda pm, d: pm.StudentT("y", 5 * d.scale(), mu=d.linear(), observed=d.real),
    "mixture": lambda pm, d: pm.NormalMixture(
        "y", pm.Dirichlet("w", np.ones(3)), pm.Normal("m", shape=3), d.scale(), observed=d.real
    ),
}
OTHERS: dict[str, Callable[[Any, Rows], object]] = {
    "wide": lambda pm, d: pm.Normal("y", d.linear(100), d.scale(), observed=d.real),
    "binomial": lambda pm, d: pm.Binomial("y", 50, logit_p=d.linear(), observed=d.counts),
    "gamma": lambda pm, d: pm.Gamma("y", 2 * d.scale(), 1 / d.mean(), observed=d.positive),
    "beta": beta_regression,
    "censored": lambda pm, d: pm.Censored(
        "y", pm.Weibull.dist(d.scale(), d.mean()), None, 3, observed=d.positive.clip(max=3)
    ),
    "truncated-normal": lambda pm, d: pm.TruncatedNormal(
        "y", d.linear(), d.scale(), lower=0, observed=d.positive
    ),
    "truncated-gamma": lambda pm, d: pm.Truncated(
        "y", pm.Gamma.dist(3, 1 / d.mean()), lower=2, observed=2 + d.positive
    ),
    "zero-inflated": lambda pm, d: pm.ZeroInflatedPoisson(
        "y", d.chance(), d.mean(), observed=d.counts
    ),
    "hurdle": lambda pm, d: pm.HurdlePoisson("y", d.chance(), 1 + d.mean(), observed=d.counts),
    "categorical": lambda pm, d: pm.Categorical("y", logit_p=d.linear(3, (4,)), observed=d.counts),
    "ordinal": lambda pm, d: pm.OrderedLogistic(
        "y", d.linear(), d.scale() * np.array([-1, 0, 1]), observed=d.counts, compute_p=False
    ),
    "multinomial": multinomial,
    "correlated": correlated,
    "walk": lambda pm, d: pm.GaussianRandomWalk(
        "y", 0, d.scale(), init_dist=pm.Normal.dist(), observed=d.real
    ),
    "autoregression": autoregression,
}


def tasks(pm: ModuleType, name: str, rows: int) -> tuple[Any, dict[str, Callable[[Any], Any]]]:
    """Return a model, and calls from a posterior to an array."""
    with pm.Model() as model:
        (USUAL | OTHERS)[name](pm, Rows(pm, rows))
    options = {"model": model, "progressbar": False}
    calls = {
        "prior": lambda fit: pm.sample_prior_predictive(
            fit["posterior"].sizes["draw"], model, ["y"], random_seed=1
        )["prior_predictive"]["y"],
        "posterior": lambda fit: pm.sample_posterior_predictive(fit, random_seed=1, **options)[
            "posterior_predictive"
        ]["y"],
        "log-likelihood": lambda fit: pm.compute_log_likelihood(
            fit, extend_inferencedata=False, **options
        )["y"],
        "deterministic": lambda fit: pm.compute_deterministics(
            fit["posterior"].to_dataset(), **options
        )["mean"],
    }
    return model, {k: x for k, x in calls.items() if k != "deterministic" or model.deterministics}


def least_time(call: Callable[..., object], *arguments: Any, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--all", action="store_true", help=f"also {', '.join(OTHERS)}")
    parser.add_argument("--tasks", nargs="*")
    for name, default in (("rows", 5000), ("draws", 4000), ("repeats", 2)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")

    print(f"{args.draws} draws of {args.rows} rows, in processor seconds")
    print(f"{'':34}{'ppl':>7}{'write':>7}{'PyMC':>7}{'ratio':>7}")
    for name in args.models or [*USUAL, *[x for x in OTHERS if args.all]]:
        (model, ours), (_, theirs) = [tasks(pm, name, args.rows) for pm in (ppl, pymc)]
        free = [x.name for x in model.free_RVs]
        fit = ppl.sample_prior_predictive(args.draws, model, free, random_seed=0)
        fit["posterior"] = fit["prior"]
        few = fit.isel(draw=slice(FEW))
        for task in [x for x in ours if x in (args.tasks or ours)]:
            theirs_on_few, result = theirs[task](few), ours[task](fit)
            if task not in ("prior", "posterior"):
                np.testing.assert_allclose(result[:, :FEW], theirs_on_few, 1e-6, 1e-9)
            own = least_time(ours[task], fit, repeats=args.repeats + 2)
            write = least_time(np.ones, result.shape, repeats=args.repeats + 2)
            fixed, whole = [least_time(theirs[task], x, repeats=args.repeats) for x in (few, fit)]
            peer = whole - fixed
            print(
                f"{name:18}{task:16}{own:7.3f}{write:7.3f}{peer:7.3f}{peer / own:7.1f}", flush=True
            )


if __name__ == "__main__":
    main()
