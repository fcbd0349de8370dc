"""Hierarchies, by the ranks of simulated truths among their fits' draws (Talts et al. 2018).

The truths include new rows, of a known group and of a new one, with the groups in another order.
"""

import numpy as np
from scipy import special

import ppl as pm
from tests.support.whole_models import comparison, laws
from tests.support.whole_models.laws import pick
from tests.support.whole_models.rows import Rows

_REFITS = 24
_KEPT, _THINNING = 49, 8
_SITES = ["a", "b", "c", "d", "e"]
_SITE_OF_ROW = np.repeat(np.arange(5), [1, 1, 2, 3, 13])
_ROWS = [f"row {k}" for k in range(len(_SITE_OF_ROW))]


class Hierarchy:
    def __init__(self, rng):
        self.rows = Rows(rng, len(_ROWS), moving_support=False)
        self.spread, self.effects = pick(rng, laws.SCALES), pick(rng, laws.LOCATION_SCALE)
        self.is_centred = rng.random() < 0.7
        self.normal_scores = []
        """Of the last run: for each refit, each truth's rank as a standard normal."""

    def build(self, y):
        with pm.Model(coords={"site": _SITES, "row": _ROWS}) as model:
            mu, tau = pm.Normal("mu", 0, 0.3), 0.25 * self.spread.define("tau", 0.0, 1.0)
            if self.is_centred:
                effect = self.effects.define("effect", mu, tau, dims="site")
            else:
                offset = self.effects.define("offset", 0.0, 1.0, dims="site")
                effect = pm.Deterministic("effect", mu + tau * offset, dims="site")
            site = pm.Data("site_of_row", _SITE_OF_ROW, dims="row")
            self.rows.define(effect[site], 1.0, pm.Data("seen", y, dims="row"))
        return model

    def _simulate(self, rng):
        mu, tau = rng.normal(0, 0.3), self.spread.sample(rng, 1)[0]
        effect = self.effects.draw(rng, np.full(6, mu), np.full(6, 0.25 * tau))
        y = self.rows.draw(rng, effect[[*_SITE_OF_ROW, 5, 4]], 1.0)
        if np.isnan(y).any():
            return self._simulate(rng)
        return {"mu": mu, "tau": tau, "effect": effect[:5], "y": y[:-2], "new": y[-2:]}

    def _quantities(self, mu, tau, effect, new, y=None, **_):
        found = {"mu": mu, "tau": tau, "poorest": effect[..., 0], "richest": effect[..., -1]}
        found |= {"standardised": (effect[..., 0] - mu) / tau}
        found |= {"new group": new[..., 0], "known group": new[..., 1]}
        return found | ({"imputed": y[..., self.rows.missing[0]]} if self.rows.missing else {})

    def _refit(self, model, truth, rng):
        data = {"site_of_row": _SITE_OF_ROW, "seen": self.rows.with_gaps(truth["y"])}
        pm.set_data(data, coords={"site": _SITES, "row": _ROWS}, model=model)
        fit = comparison.fit(model, rng, _KEPT * _THINNING, chains=1)
        data = {"site_of_row": [0, 1], "seen": truth["y"][:2]}
        pm.set_data(data, coords={"site": ["new", "e", "a"], "row": ["u", "v"]}, model=model)
        new = pm.sample_posterior_predictive(fit, model, predictions=True, **comparison.quiet(rng))
        draws = comparison.stacked(fit, "posterior")
        draws["new"] = comparison.stacked(new, "predictions")["y"]
        return self._quantities(**{name: x[::_THINNING] for name, x in draws.items()})

    def scores(self, rng, effort):
        model = self.build(self.rows.with_gaps(self._simulate(rng)["y"]))
        self.normal_scores = []
        for _ in range(_REFITS * effort):
            truth = self._simulate(rng)
            draws, row = self._refit(model, truth, rng), {}
            for name, value in self._quantities(**truth).items():
                below, ties = (draws[name] < value).sum(), (draws[name] == value).sum()
                row[name] = special.ndtri((below + rng.random() * (ties + 1)) / (_KEPT + 1))
            self.normal_scores.append(row)
        return uniformity(self.normal_scores)

    def __repr__(self):
        return f"Hierarchy({self.spread}, {self.effects}, centred={self.is_centred}, {self.rows})"


def uniformity(rows):
    """Return how far the mean and the spread of normal scores are off, in standard errors."""
    scores = {}
    for name in {name for row in rows for name in row}:
        z = np.array([row[name] for row in rows if name in row])
        scores[f"mean rank: {name}"] = z.sum() / np.sqrt(len(z))
        scores[f"spread of ranks: {name}"] = special.ndtri(special.chdtr(len(z), (z**2).sum()))
    return scores
