"""Regressions with one or two unknowns, against quadrature.

The posterior, the imputed values, the log-likelihood and predictions for new rows are all checked.
"""

import numpy as np
from scipy import special

import ppl as pm
from tests.support.whole_models import comparison, laws
from tests.support.whole_models.cuts import NONE, random_cut
from tests.support.whole_models.laws import pick
from tests.support.whole_models.rows import Rows

_ROWS = 10
_NEW_X = np.array([0.4, 1.5])
_CELLS = 25
_ROUNDING = 1e-7


class _Unknown:
    """A law under a transform. The likelihood uses `offset + factor * value`."""

    def __init__(self, rng, law, offset, factor):
        self.law, self.offset, self.factor = law, offset, factor
        self.cut = random_cut(rng, law.sample(rng, 500)) if rng.random() < 0.3 else NONE

    def define(self, name):
        options = {} if self.cut is NONE else {"transform": self.cut.transform}
        return self.used(self.law.define(name, 0.0, 1.0, **options))

    def used(self, value):
        return self.offset + self.factor * value

    def sample(self, rng, count):
        draws = self.law.sample(rng, count)
        return draws[self.cut.holds(draws)]

    def __repr__(self):
        return f"{self.law} under {self.cut}"


def _edges(prior, posterior, count):
    """Cut the prior's range into cells, which are fine in and around draws of the posterior."""
    low, high = np.quantile(posterior, [0.01, 0.99])
    around = np.linspace(1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low, count)
    within = np.quantile(posterior, np.linspace(0, 1, count))
    tails = np.quantile(prior, special.expit(np.linspace(-12, 12, count)))
    # A wall may stand just past the last draw, and would take the middle of a wide cell there.
    steps = (high - low) * np.geomspace(1e-4, 0.03, count // 8)
    edges = np.r_[around, within, tails, within[0] - steps, within[-1] + steps]
    return np.unique(edges.clip(prior.min(), prior.max()))


class Posterior:
    def __init__(self, rng):
        self.rows = Rows(rng, _ROWS)
        slope = laws.random_law(rng, laws.LOCATION_SCALE, masses=False, depth=1)
        self.unknowns = {"b": _Unknown(rng, slope, 0.0, 0.3)}
        if rng.random() < 0.6:
            self.unknowns["s"] = _Unknown(rng, pick(rng, laws.SCALES), 0.5, 0.5)
        self.unit = pick(rng, [1.0, 1.0, 1e-3, 1e3])
        self._x = rng.uniform(0.2, 1.5, _ROWS)
        truth = [rng.choice(x.sample(rng, 5000)) for x in self.unknowns.values()]
        self._y = self.rows.with_gaps(self.rows.draw(rng, *self._parameters(self._x, *truth)))

    def _parameters(self, x, b, s=None):
        scale = 1.0 if s is None else self.unknowns["s"].used(np.asarray(s))[..., None]
        return self.unknowns["b"].used(np.asarray(b))[..., None] * x, scale

    def build(self):
        with pm.Model(coords={"row": [f"row {k}" for k in range(_ROWS)]}) as model:
            x = pm.Data("x", self._x * self.unit, dims="row")
            b, s, *_ = [unknown.define(name) for name, unknown in self.unknowns.items()] + [1.0]
            self.rows.define(b / self.unit * x, s, pm.Data("seen", self._y, dims="row"))
        return model

    def _log_likelihood(self, *values):
        seen = ~np.isnan(self._y)
        return np.log(
            self.rows.likelihood(self._y[seen], *self._parameters(self._x[seen], *values))
        )

    def _weights(self, edges):
        """Return the mass of each cell: the prior's, times the likelihood in its middle."""
        middles = np.meshgrid(*[(x[1:] + x[:-1]) / 2 for x in edges], indexing="ij")
        logs = np.nan_to_num(self._log_likelihood(*middles).sum(-1), nan=-np.inf, posinf=-np.inf)
        priors = [
            np.maximum(np.diff(unknown.law.cdf(x, 0.0, 1.0)), 0)
            for unknown, x in zip(self.unknowns.values(), edges, strict=True)
        ]
        weights = np.exp(logs - logs.max()) * np.prod(np.meshgrid(*priors, indexing="ij"), axis=0)
        return weights / weights.sum()

    def _quadrature(self, rng, count, cells):
        """Return draws from a grid, which each pass makes finer where the posterior is."""
        priors = [unknown.sample(rng, 100_000) for unknown in self.unknowns.values()]
        draws = priors
        for _ in range(3):
            edges = [_edges(*pair, cells) for pair in zip(priors, draws, strict=True)]
            weights = self._weights(edges)
            chosen = np.unravel_index(
                rng.choice(weights.size, count, p=weights.ravel()), weights.shape
            )
            draws = [rng.uniform(x[k], x[k + 1]) for x, k in zip(edges, chosen, strict=True)]
            if self.rows.law.moves:  # A cell can reach past a wall.
                is_possible = self._log_likelihood(*draws).sum(-1) > -np.inf
                draws = [x[is_possible] for x in draws]
        return dict(zip(self.unknowns, draws, strict=True))

    def _score_error(self, model, fit):
        few = fit["posterior"].isel(draw=slice(5))
        scores = pm.compute_log_likelihood(
            few, model=model, extend_inferencedata=False, progressbar=False
        )
        (found,) = [np.concatenate(x.values) for x in scores.data_vars.values()]
        expected = self._log_likelihood(*[np.concatenate(few[k].values) for k in self.unknowns])
        return abs(found - expected).max() / _ROUNDING

    def scores(self, rng, effort):
        model, draws = self.build(), comparison.DRAWS * effort
        cells = _CELLS * (1 if effort == 1 else 4) * (1 if len(self.unknowns) > 1 else 10)
        with np.errstate(all="ignore"):
            reference = self._quadrature(rng, 10 * draws, cells)
        fit = comparison.fit(model, rng, draws)
        found = comparison.stacked(fit, "posterior")
        scores = comparison.distances("posterior", found, reference)
        scores["log-likelihood"] = self._score_error(model, fit)
        x = np.r_[_NEW_X, self._x[self.rows.missing]]
        y = self.rows.draw(rng, *self._parameters(x, *reference.values()))
        if self.rows.missing:
            scores["imputed"] = comparison.distance(found["y"][:, self.rows.missing[-1]], y[:, -1])
        new_rows = {"x": _NEW_X * self.unit, "seen": np.full(2, np.nanmax(self._y))}
        pm.set_data(new_rows, coords={"row": ["new 0", "new 1"]}, model=model)
        new = pm.sample_posterior_predictive(fit, model, predictions=True, **comparison.quiet(rng))
        predicted = comparison.stacked(new, "predictions")["y"]
        return scores | {
            f"new row {k}": comparison.distance(predicted[:, k], y[:, k]) for k in (0, 1)
        }

    def __repr__(self):
        return f"Posterior({self.unknowns}, {self.rows}, unit={self.unit})"
