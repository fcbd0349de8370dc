"""The rows of a likelihood: a law, perhaps with a discrete label for each row, and with gaps."""

import warnings

import numpy as np

import ppl as pm
from tests.support.whole_models import laws

_SHARE, _JUMP = 0.3, 0.8


class Rows:
    def __init__(self, rng, count, moving_support=True):
        self.law = laws.random_law(rng)
        while self.law.moves and not moving_support:
            self.law = laws.random_law(rng)
        self.has_labels = rng.random() < 0.25 and not self.law.moves
        self.missing = rng.choice(count, laws.pick(rng, [0, 0, 1, 3]), replace=False).tolist()

    def with_gaps(self, y):
        return np.where(np.isin(np.arange(len(y)), self.missing), np.nan, y)

    def define(self, m, s, observed):
        if self.has_labels:
            m = m + _JUMP * pm.Bernoulli("label", _SHARE, dims="row")
        with warnings.catch_warnings(action="ignore", category=pm.ImputationWarning):
            self.law.define("y", m, s, observed=observed, dims="row")

    def draw(self, rng, m, s):
        m, s = np.broadcast_arrays(m, s)
        return self.law.draw(rng, m + self.has_labels * _JUMP * (rng.random(m.shape) < _SHARE), s)

    def likelihood(self, y, m, s):
        plain = self.law.likelihood(y, m, s)
        if not self.has_labels:
            return plain
        return (1 - _SHARE) * plain + _SHARE * self.law.likelihood(y, m + _JUMP, s)

    def __repr__(self):
        return f"Rows({vars(self)})"
