"""Simulation-based calibration (Talts et al. 2018).

    python benchmarks/calibration.py [hierarchy] [mixture] [regression]

Draw a truth from the prior and data from the truth, fit, and rank the truth among the draws. If the
fits are right, ranks are uniform. Their distribution function must stay in a simultaneous band
(Säilynoja, Bürkner and Vehtari 2022), which draws with a planted fault must leave. NumPy makes the
truths and data, so that none of ppl's code checks itself.
"""

import sys
import time

import numpy as np
from scipy import stats

import ppl as pm

REFITS = 500
RANKS = 100
THINNING = 10
FALSE_ALARMS = 0.01
"""The chance that some quantity of a model leaves its band though the fits are right."""
FAULTS = {
    "shifted by 0.25 sd": lambda draws: draws + 0.25 * draws.std(),
    "30% too narrow": lambda draws: draws.mean() + 0.7 * (draws - draws.mean()),
}


def misfit(y, mean, sigma):
    return (((y - mean) / sigma) ** 2 + 2 * np.log(sigma)).sum(-1)


class Hierarchy:
    """Written centred, with groups of 1 to 50 rows."""

    options = {}
    group = np.repeat(np.arange(10), [1, 1, 1, 1, 1, 2, 2, 5, 10, 50])

    def build(self, y):
        mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 1)
        effect = pm.Normal("effect", mu, tau, shape=10)
        pm.Normal("y", effect[self.group], pm.LogNormal("sigma", 0.5, 0.3), observed=y)

    def simulate(self, rng):
        mu, tau, sigma = rng.normal(0, 2), abs(rng.normal()), rng.lognormal(0.5, 0.3)
        effect = rng.normal(mu, tau, 10)
        truth = {"mu": mu, "tau": tau, "sigma": sigma, "effect": effect}
        return truth, rng.normal(effect[self.group], sigma)

    def quantities(self, y, mu, tau, sigma, effect):
        return {
            "mu": mu,
            "log tau": np.log(tau),
            "sigma": sigma,
            "poorest effect": effect[:, 0],
            "richest effect": effect[:, -1],
            "standardised effect": (effect[:, 0] - mu) / tau,
            "misfit": misfit(y, effect[:, self.group], sigma[:, None]),
        }


class Mixture:
    """Two overlapping classes, with a label for each row."""

    options = {}
    rows, centres = 30, np.array([-1.5, 1.5])

    def build(self, y):
        label = pm.Bernoulli("label", pm.Beta("share", 3, 3), shape=self.rows)
        mu = pm.Normal("mu", self.centres, 0.5)
        pm.Normal("y", mu[label], pm.LogNormal("sigma", 0, 0.3), observed=y)

    def simulate(self, rng):
        share, mu, sigma = rng.beta(3, 3), rng.normal(self.centres, 0.5), rng.lognormal(0, 0.3)
        label = rng.binomial(1, share, self.rows)
        truth = {"share": share, "mu": mu, "sigma": sigma, "label": label}
        return truth, rng.normal(mu[label], sigma)

    def quantities(self, y, share, mu, sigma, label):
        return {
            "share": share,
            "lower mean": mu[:, 0],
            "upper mean": mu[:, 1],
            "sigma": sigma,
            "first label": label[:, 0],
            "sum of labels": label.sum(1),
            "misfit": misfit(y, np.take_along_axis(mu, label, 1), sigma[:, None]),
        }


class Regression:
    """Twenty predictors that share two factors, under the low-rank metric."""

    options = {"metric": "low_rank"}

    def __init__(self):
        rng = np.random.default_rng(0)
        self.x = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 20)) + rng.normal(0, 0.2, (60, 20))

    def build(self, y):
        beta = pm.Normal("beta", 0, 1, shape=20)
        pm.Normal("y", self.x @ beta, pm.LogNormal("sigma", 0, 0.5), observed=y)

    def simulate(self, rng):
        beta, sigma = rng.normal(size=20), rng.lognormal(0, 0.5)
        return {"beta": beta, "sigma": sigma}, rng.normal(self.x @ beta, sigma)

    def quantities(self, y, beta, sigma):
        return {
            "first beta": beta[:, 0],
            "last beta": beta[:, -1],
            "first fitted value": beta @ self.x[0],
            "sigma": sigma,
            "misfit": misfit(y, beta @ self.x.T, sigma[:, None]),
        }


def refit(case, rng):
    """Return each quantity, shaped (refit, 1 + draws) with the truth first, and the divergences."""
    with pm.Model() as model:
        case.build(pm.Data("observations", case.simulate(rng)[1]))
    rows, divergences = [], 0
    for seed in range(REFITS):
        truth, y = case.simulate(rng)
        pm.set_data({"observations": y}, model=model)
        fit = pm.sample(
            (RANKS - 1) * THINNING,
            chains=1,
            random_seed=seed,
            model=model,
            progressbar=False,
            compute_convergence_checks=False,
            **case.options,
        )
        divergences += int(fit["sample_stats"]["diverging"].sum())
        values = {
            name: np.concatenate([[value], fit["posterior"][name].values[0, ::THINNING]])
            for name, value in truth.items()
        }
        rows.append(case.quantities(y, **values))
    return {name: np.array([row[name] for row in rows], float) for name in rows[0]}, divergences


def ranks_of(truths, draws, rng):
    below, ties = (draws < truths[:, None]).sum(1), (draws == truths[:, None]).sum(1)
    return below + rng.integers(ties + 1)


def band_test(rng, simulations=20_000):
    """Return a function from ranks to the chance that uniform ones would stray as far."""
    places = np.arange(RANKS - 1)
    counts = stats.binom(REFITS, (places[:, None] + 1) / RANKS)
    totals = np.arange(REFITS + 1)
    tails = np.minimum(counts.cdf(totals), counts.sf(totals - 1))

    def least_tail(histograms):
        return tails[places, histograms.cumsum(-1)[..., :-1]].min(-1)

    by_chance = least_tail(rng.multinomial(REFITS, np.full(RANKS, 1 / RANKS), simulations))
    return lambda ranks: np.mean(by_chance <= least_tail(np.bincount(ranks, minlength=RANKS)))


def calibrate(name, case):
    """Print a model's results, and return whether its fits pass and the faults are caught."""
    rng, started = np.random.default_rng(1), time.perf_counter()
    quantities, divergences = refit(case, rng)
    chance_of, level = band_test(rng), FALSE_ALARMS / len(quantities)

    def chances(fault):
        return {
            label: chance_of(ranks_of(x[:, 0], np.apply_along_axis(fault, 1, x[:, 1:]), rng))
            for label, x in quantities.items()
        }

    seconds = time.perf_counter() - started
    print(f"{name}: {REFITS} refits in {seconds:.0f} s, {divergences} divergences")
    found = chances(lambda draws: draws)
    for label, chance in found.items():
        print(f"  {label:22} p = {chance:.3f}  {'inside' if chance > level else 'OUTSIDE'}")
    passes = min(found.values()) > level
    for label, fault in FAULTS.items():
        caught = sum(chance <= level for chance in chances(fault).values())
        print(f"  draws {label}: {caught} of {len(quantities)} quantities leave the band")
        passes &= caught > 0
    return passes


if __name__ == "__main__":
    cases = {"hierarchy": Hierarchy, "mixture": Mixture, "regression": Regression}
    outcomes = [calibrate(name, cases[name]()) for name in sys.argv[1:] or cases]
    sys.exit(0 if all(outcomes) else "calibration failed")
