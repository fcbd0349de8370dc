"""Transforms, each with a test in NumPy of the values that it lets through."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions import transforms as tr
from tests.support.whole_models.laws import pick

_LEAST_KEPT = 0.01


@dataclass(repr=False)
class Cut:
    name: str
    transform: Any = None
    lower: float = -np.inf
    upper: float = np.inf
    order: int = 0

    def holds(self, x):
        """Test each draw, along the first axis."""
        holds = ((self.lower <= x) & (x <= self.upper)).reshape(len(x), -1).all(1)
        if self.order:
            holds &= (self.order * np.diff(x) >= 0).reshape(len(x), -1).all(1)
        return holds

    def __repr__(self):
        return self.name


NONE = Cut("None")


def random_cut(rng, draws):
    """Return a transform that keeps a fair share of `draws`."""
    lower, upper = np.nanquantile(draws, [0.07, 0.93]).round(3).tolist()
    cuts = [
        Cut("log", tr.log, 0),
        Cut("log_exp_m1", tr.log_exp_m1, 0),
        Cut("logodds", tr.logodds, 0, 1),
        Cut(f"Interval({lower}, {upper})", tr.Interval(lower, upper), lower, upper),
        Cut(f"Interval({lower}, None)", tr.Interval(lower, None), lower),
        Cut(f"Interval(None, {upper})", tr.Interval(None, upper), upper=upper),
    ]
    if draws.ndim > 1:
        cuts += 2 * [
            Cut("ordered", tr.ordered, order=1),
            Cut("descending", tr.Ordered(ascending=False), order=-1),
            Cut("positive and ordered", tr.Ordered(positive=True), 0, order=1),
        ]
    return pick(rng, [x for x in cuts if x.holds(draws).mean() > _LEAST_KEPT] or [NONE])
